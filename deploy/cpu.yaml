# For a host with no GPU: vLLM's CPU image, and a model that it can run at a usable speed.
#
#   docker compose -f compose.yaml -f deploy/cpu.yaml up
services:
  vllm:
    image: ${ENGINE_IMAGE:-vllm/vllm-openai-cpu:v0.36.0-x86_64}
    # The default model thinks aloud. Its parser goes with it, because other models would be refused with it.
    entrypoint: >-
      vllm serve ${ENGINE_MODEL:-Qwen/Qwen3-0.6B --reasoning-parser=qwen3}
      --dtype=${ENGINE_DTYPE:-bfloat16}
    environment:
      VLLM_CPU_KVCACHE_SPACE: "4"
    cap_add: [SYS_NICE]
    deploy: !reset null
