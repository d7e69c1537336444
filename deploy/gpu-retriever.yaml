# Runs the retrieval models on the GPU. vLLM then takes 85% of it instead of 92%.
#
#   docker compose -f compose.yaml -f deploy/gpu-retriever.yaml up
#
# With deploy/external-engine.yaml or deploy/cpu.yaml, name that file after this one.
services:
  vllm:
    entrypoint: >-
      vllm serve ${ENGINE_MODEL:-Qwen/Qwen3-4B-Instruct-2507}
      --tensor-parallel-size=${ENGINE_GPUS:-1}
      --gpu-memory-utilization=${ENGINE_GPU_SHARE:-0.85}

  retriever:
    # vLLM measures the free memory as it starts.
    depends_on:
      vllm:
        condition: service_healthy
    environment:
      AGENTMEM_DEVICE: cuda
      AGENTMEM_RERANK_CANDIDATES: ${AGENTMEM_RERANK_CANDIDATES:-128}
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: 1, capabilities: [gpu]}
