# The full matrix, for one GPU of 80 GB or more: make bench DATA=...
# It has not been run. bench/suite.md describes this file's keys.
engine:
  command:
    - .venv-engine/bin/vllm
    - serve
    - "{model}"
    - --host=127.0.0.1
    - --port={port}
    - --max-model-len=auto
    # The rest is for the gateway's retrieval models.
    - --gpu-memory-utilization=0.9
    # A hybrid model refuses to start with more sequences than it has blocks of state.
    - --max-num-seqs=32
    - --enable-prefix-caching
    - --enable-prompt-tokens-details
    - --enable-auto-tool-choice
  environment: {VLLM_NO_USAGE_STATS: "1", DO_NOT_TRACK: "1"}

models:
  qwen3-4b:
    name: Qwen/Qwen3-4B
    flags: [--tool-call-parser=hermes]
    options: &no-thinking {temperature: 0, chat_template_kwargs: {enable_thinking: false}}
  qwen3-30b-a3b:
    name: Qwen/Qwen3-30B-A3B-Instruct-2507
    flags: [--tool-call-parser=hermes]
    options: {temperature: 0}
  qwen3.6-27b:
    name: Qwen/Qwen3.6-27B
    flags: [--tool-call-parser=qwen3_coder]
    options: *no-thinking

arms:
  direct: {kind: direct}
  canonical: {kind: gateway, settings: {mode: canonical, profile: fast}}
  fast: {kind: gateway, settings: {profile: fast}}
  auto: {kind: gateway, settings: {profile: auto}}
  thorough: {kind: gateway, settings: {profile: thorough}}
  truncation: {kind: truncation}
  headroom: {kind: headroom}

workloads:
  locomo: &locomo
    kind: locomo
    models: &models [qwen3-4b, qwen3-30b-a3b, qwen3.6-27b]
    arms: &arms [direct, canonical, fast, auto, thorough, truncation, headroom]
    repeats: 3
  locomo-after:
    <<: *locomo
    question: after
  longmemeval-v2: &longmemeval
    kind: longmemeval_v2
    max_tokens: 1024
    models: *models
    arms: *arms
    repeats: 3
  longmemeval-v2-full:
    <<: *longmemeval
    haystack: full
  bfcl:
    kind: bfcl
    categories:
      [multi_turn_base, multi_turn_long_context, multi_turn_miss_func, multi_turn_miss_param,
       memory_kv, memory_vector, memory_rec_sum]
    max_tokens: 2048
    concurrency: 8
    models: *models
    arms: *arms
