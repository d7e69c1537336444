# AgentMem-KV with vLLM on a GPU host. docs/deployment.md has the details.
#
#   docker compose up --detach                        point the agent at http://127.0.0.1:8080/v1
#   docker compose up --detach --scale retriever=3
#   docker compose -f compose.yaml -f deploy/cpu.yaml up                no GPU
#   docker compose -f compose.yaml -f deploy/external-engine.yaml up    an engine that runs elsewhere
#   docker compose -f compose.yaml -f deploy/gpu-retriever.yaml up      retrieval models on the GPU
#
# AGENTMEM_* and OTEL_* settings in an optional .env reach all five services, unless they are fixed below.
name: agentmem-kv

x-images:
  vllm: &vllm-image ${ENGINE_IMAGE:-vllm/vllm-openai:v0.36.0}
  postgres: &postgres-image postgres:17.12
  qdrant: &qdrant-image qdrant/qdrant:v1.20.2
  jaeger: &jaeger-image cr.jaegertracing.io/jaegertracing/jaeger:2.20.0

x-container: &container
  restart: unless-stopped
  logging:
    driver: local

x-checked: &checked
  interval: 15s
  timeout: 10s
  retries: 3
  start_period: 2m
  start_interval: 2s

# The service `secrets` builds this image, for all but the retriever. It is in no registry.
x-core: &core
  image: ${COMPOSE_PROJECT_NAME}-core
  pull_policy: never

x-ours: &ours
  <<: [*container, *core]
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - path: .env
      required: false
  volumes:
    - secrets:/run/agentmem:ro
    - models:/var/cache/agentmem
  depends_on:
    secrets: &done
      condition: service_completed_successfully

x-settings: &settings
  AGENTMEM_HOST: 0.0.0.0
  AGENTMEM_METRICS_PORT: "9464"
  AGENTMEM_SECRETS_DIR: /run/agentmem
  AGENTMEM_UPSTREAM: ${AGENTMEM_UPSTREAM:-http://vllm:8000/v1}
  AGENTMEM_CANONICALIZER_ADDRESS: canonicalizer:50061
  AGENTMEM_SEGMENT_STORE_ADDRESS: segment_store:50062
  AGENTMEM_RETRIEVER_ADDRESS: retriever:50063
  AGENTMEM_KV_MONITOR_ADDRESS: kv_monitor:50064
  OTEL_EXPORTER_OTLP_ENDPOINT: ${OTEL_EXPORTER_OTLP_ENDPOINT:-http://jaeger:4317}
  HF_HOME: /var/cache/agentmem
  HF_HUB_DISABLE_TELEMETRY: "1"
  HF_HUB_OFFLINE:
  HF_TOKEN:
  no_proxy: &no-proxy localhost,127.0.0.1,qdrant,jaeger,${no_proxy:-}

services:
  gateway:
    <<: *ours
    command: [service, gateway]
    environment:
      <<: *settings
      AGENTMEM_API_KEYS: ${AGENTMEM_API_KEYS:-}
      AGENTMEM_PUBLISHED_HOST: ${GATEWAY_BIND:-127.0.0.1}
      AGENTMEM_TRACE_URL: ${AGENTMEM_TRACE_URL:-http://127.0.0.1:${JAEGER_PORT:-16686}/trace/{trace_id}}
    ports:
      - ${GATEWAY_BIND:-127.0.0.1}:${GATEWAY_PORT:-8080}:8080
      - ${GATEWAY_BIND:-127.0.0.1}:${GATEWAY_GRPC_PORT:-50051}:50051
    healthcheck:
      <<: *checked
      test: [CMD, agentmem-kv, health, gateway]
    stop_grace_period: 35s
    depends_on:
      canonicalizer: &healthy
        condition: service_healthy
      segment_store: *healthy
      retriever: *healthy
      kv_monitor: *healthy
      vllm: *healthy

  canonicalizer:
    <<: *ours
    command: [service, canonicalizer]
    environment:
      <<: *settings
      AGENTMEM_LISTEN: 0.0.0.0:50061
    healthcheck:
      <<: *checked
      test: [CMD, agentmem-kv, health, canonicalizer]

  segment_store:
    <<: *ours
    command: [service, segment_store]
    environment:
      <<: *settings
      AGENTMEM_LISTEN: 0.0.0.0:50062
      AGENTMEM_DATABASE_URL: ${AGENTMEM_DATABASE_URL:-postgresql://agentmem@postgres:5432/agentmem}
    healthcheck:
      <<: *checked
      test: [CMD, agentmem-kv, health, segment_store]
    depends_on:
      postgres: *healthy

  retriever:
    <<: *ours
    image: ${COMPOSE_PROJECT_NAME}-retriever
    build:
      context: .
      target: retriever
    command: [service, retriever]
    environment:
      <<: *settings
      AGENTMEM_LISTEN: 0.0.0.0:50063
      AGENTMEM_QDRANT_URL: ${AGENTMEM_QDRANT_URL:-http://qdrant:6333}
    volumes:
      - secrets:/run/agentmem:ro
      - models:/var/cache/agentmem
      - indexes:/var/lib/agentmem
    healthcheck:
      <<: *checked
      test: [CMD, agentmem-kv, health, retriever]
    depends_on:
      segment_store: *healthy
      qdrant: *healthy

  kv_monitor:
    <<: *ours
    command: [service, kv_monitor]
    environment:
      <<: *settings
      AGENTMEM_LISTEN: 0.0.0.0:50064
      AGENTMEM_KV_EVENTS: ${AGENTMEM_KV_EVENTS:-tcp://vllm:5557,tcp://vllm:5607}
    healthcheck:
      <<: *checked
      test: [CMD, agentmem-kv, health, kv_monitor]

  secrets:
    <<: *core
    build:
      context: .
      target: core
    command: [secrets, /run/agentmem]
    network_mode: none
    volumes:
      - secrets:/run/agentmem

  vllm:
    <<: *container
    image: *vllm-image
    # Overlays replace the entrypoint, which fits the model to the hardware. vLLM wants the model first.
    entrypoint: >-
      vllm serve ${ENGINE_MODEL:-Qwen/Qwen3-4B-Instruct-2507}
      --tensor-parallel-size=${ENGINE_GPUS:-1}
      ${ENGINE_GPU_SHARE:+--gpu-memory-utilization=${ENGINE_GPU_SHARE:-}}
    # Compose splits this into words as a shell would. Of a flag that is given twice, the last counts.
    # vLLM adds the data-parallel rank to both event ports, so they lie 50 apart.
    command: >-
      --host=0.0.0.0
      --port=8000
      --max-model-len=${ENGINE_WINDOW:-auto}
      --enable-prefix-caching
      --enable-prompt-tokens-details
      --enable-auto-tool-choice
      --tool-call-parser=${ENGINE_TOOL_PARSER:-hermes}
      ${ENGINE_REASONING_PARSER:+--reasoning-parser=${ENGINE_REASONING_PARSER:-}}
      ${ENGINE_SERVED_NAME:+--served-model-name ${ENGINE_SERVED_NAME:-}}
      ${ENGINE_HOST_CACHE_GB:+--kv-offloading-size=${ENGINE_HOST_CACHE_GB:-}}
      '--kv-events-config={"enable_kv_cache_events":true,"publisher":"zmq","endpoint":"tcp://*:5557","replay_endpoint":"tcp://*:5607"}'
      --scheduler-cls=agentmem_block_trace.Scheduler
      --otlp-traces-endpoint=${OTEL_EXPORTER_OTLP_ENDPOINT:-http://jaeger:4317}
      --disable-access-log-for-endpoints=/health,/metrics
      ${ENGINE_ARGS:-}
    environment:
      PYTHONPATH: /opt/agentmem-plugin
      OTEL_SERVICE_NAME: vllm
      VLLM_NO_USAGE_STATS: "1"
      DO_NOT_TRACK: "1"
      HF_HUB_DISABLE_TELEMETRY: "1"
      HF_HUB_OFFLINE:
      HF_TOKEN:
      no_proxy: *no-proxy
    volumes:
      - ./vllm_plugin:/opt/agentmem-plugin:ro
      - engine-cache:/root/.cache
    ipc: host
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: "${ENGINE_GPUS:-1}", capabilities: [gpu]}
    healthcheck:
      <<: *checked
      test: [CMD, python3, -c, "import urllib.request as r; r.urlopen('http://localhost:8000/health')"]
      start_period: 60m # The first start downloads the model.

  postgres:
    <<: *container
    image: *postgres-image
    environment:
      POSTGRES_USER: agentmem
      POSTGRES_DB: agentmem
      POSTGRES_PASSWORD_FILE: /run/agentmem/database_password
    volumes:
      - secrets:/run/agentmem:ro
      - postgres:/var/lib/postgresql/data
    shm_size: 256m
    healthcheck:
      <<: *checked
      # Over TCP: the server that the image runs during set-up has only a Unix socket.
      test: [CMD, pg_isready, --host=localhost, --username=agentmem, --dbname=agentmem]
    depends_on:
      secrets: *done

  qdrant:
    <<: *container
    image: *qdrant-image
    command: [bash, -c, 'QDRANT__SERVICE__API_KEY=$$(</run/agentmem/qdrant_api_key) exec ./entrypoint.sh']
    environment:
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes:
      - secrets:/run/agentmem:ro
      - qdrant:/qdrant/storage
    healthcheck:
      <<: *checked
      # The image has no HTTP client.
      test:
        - CMD
        - bash
        - -c
        - exec 3<>/dev/tcp/localhost/6333 && printf 'GET /readyz HTTP/1.0\r\n\r\n' >&3 && read -r _ status _ <&3 && [ "$$status" = 200 ]
    depends_on:
      secrets: *done

  jaeger:
    <<: *container
    image: *jaeger-image
    environment:
      JAEGER_LISTEN_HOST: 0.0.0.0
      no_proxy: *no-proxy
    ports:
      - ${JAEGER_BIND:-127.0.0.1}:${JAEGER_PORT:-16686}:16686
    healthcheck:
      <<: *checked
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:13133/status"]

volumes:
  secrets:
  models:
  engine-cache:
  postgres:
  qdrant:
  indexes:
