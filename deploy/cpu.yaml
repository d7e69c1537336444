# For a host with no GPU: vLLM's CPU image, and a model that it can run at a usable speed.
#
#   docker compose -f compose.yaml -f deploy/cpu.yaml up
services:
  vllm:
    image: vllm/vllm-openai-cpu:v0.32.0-x86_64
    command:
      - ${ENGINE_MODEL:-Qwen/Qwen3-0.6B}
      - --max-model-len=${ENGINE_WINDOW:-16384}
      - --dtype=${ENGINE_DTYPE:-bfloat16}
    environment:
      VLLM_CPU_KVCACHE_SPACE: "4"
    cap_add: [SYS_NICE]
    deploy: !reset null
