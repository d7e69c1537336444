# The runs behind bench/suite.md, for two CPU cores: make bench MATRIX=cpu DATA=...
engine:
  command: [scripts/vllm-cpu.sh, serve, "{model}", "{port}"]

models:
  smollm2-135m:
    name: HuggingFaceTB/SmolLM2-135M-Instruct
    # Past its own window of 8,192 the counts and times hold, but the answers mean nothing.
    flags: &long [--max-model-len=32768, '--hf-overrides={"max_position_embeddings":32768}']
    environment: {OMP_NUM_THREADS: "2"}
    options: &greedy {temperature: 0}
  smollm2-360m:
    name: HuggingFaceTB/SmolLM2-360M-Instruct
    flags: *long
    options: *greedy
  smollm2-1.7b:
    name: HuggingFaceTB/SmolLM2-1.7B-Instruct
    environment: {VLLM_CPU_KVCACHE_SPACE: "3"}
    options: {temperature: 0, chat_template_kwargs: {ask_again: true}}
  ground-truth:
    name: bfcl-ground-truth

arms:
  direct: {kind: direct}
  auto: {kind: gateway}
  fast: {kind: gateway, settings: {profile: fast}}
  # These three give prompts of the same size. The recipe's size is fixed, so the others match it.
  recipe: {kind: recipe}
  truncation: {kind: truncation, tokens: 1030}
  thorough-small: {kind: gateway, settings: {profile: thorough, view_budget: 845}}

workloads:
  locomo-cost:
    kind: locomo
    per_conversation: 1
    max_tokens: 16
    models: [smollm2-135m]
    arms: [direct, auto, fast]
  locomo-after:
    kind: locomo
    question: after
    half: other
    conversations: 1
    per_conversation: 20
    max_tokens: 16
    models: [smollm2-135m]
    arms: [direct, auto, fast]
  locomo-quality:
    kind: locomo
    half: other
    per_conversation: 20
    max_tokens: 24
    concurrency: 10
    models: [smollm2-1.7b]
    arms: [recipe, truncation, thorough-small]
  bfcl-truth-base: &truth
    kind: bfcl
    categories: [multi_turn_base]
    models: [ground-truth]
    arms: [fast]
  bfcl-truth-long:
    <<: *truth
    categories: [multi_turn_long_context]
  bfcl:
    kind: bfcl
    categories:
      [multi_turn_base, multi_turn_long_context, multi_turn_miss_func, multi_turn_miss_param,
       memory_kv, memory_vector, memory_rec_sum]
    episodes: 2
    max_tokens: 48
    concurrency: 4
    models: [smollm2-360m]
    arms: [fast]
