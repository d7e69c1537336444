# docs/kubernetes.md explains how to install this chart.

images:
  # Where you pushed agentmem-kv-core and agentmem-kv-retriever, such as registry.example.com/team.
  registry: localhost
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Settings of docs/configuration.md, for all five services. For example, context_budget: 48000
settings: {}
# More variables for all five services. For example, OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4317
env: {}

# The chart makes up any of the first four that is empty, and keeps it from then on.
secrets:
  # The name of a Secret of your own, whose keys have the names below. The chart then makes none.
  existing: ""
  internal_token: ""
  api_keys: ""
  database_password: ""
  qdrant_api_key: ""
  upstream_api_key: ""
  consolidation_api_key: ""
  hf_token: ""

# Lets only this release's pods reach anything but the gateway and the metrics.
networkPolicy: true

# Each part below also takes nodeSelector, tolerations, affinity and podAnnotations.
gateway:
  replicas: 2
  serviceType: ClusterIP
  ingress:
    # With a host, the chart makes an Ingress for REST, MCP and the inspector.
    host: ""
    className: ""
    tlsSecret: ""
    annotations: {}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

canonicalizer:
  replicas: 1
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 512Mi}

segment_store:
  replicas: 2
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 1Gi}

retriever:
  replicas: 1
  # Above `replicas`, an autoscaler adds retrievers by their use of the CPU.
  maxReplicas: 0
  targetCpuPercent: 70
  resources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 5Gi}

# There is one monitor, because its history is in its memory.
kv_monitor:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 512Mi}

vllm:
  # An engine or a router that already runs, such as http://router:8000/v1, or several with spaces between
  # them. The chart then runs no vLLM.
  url: ""
  image: vllm/vllm-openai:v0.36.0
  model: Qwen/Qwen3-4B-Instruct-2507
  servedNames: []
  window: auto
  toolParser: hermes
  reasoningParser: ""
  gpus: 1
  # A second tier of the KV cache, in the host's memory. Raise the memory below by as much.
  hostCacheGb: 0
  args: []
  runtimeClassName: ""
  storage: {size: 100Gi, className: ""}
  resources:
    requests: {cpu: "4", memory: 16Gi}
    limits: {memory: 48Gi}

postgres:
  # A database that already runs, such as postgresql://agentmem@db:5432/agentmem. Give its password as a secret.
  url: ""
  image: postgres:17.12
  storage: {size: 50Gi, className: ""}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 4Gi}

qdrant:
  # A server that already runs, such as http://qdrant:6333. Give its key as a secret.
  url: ""
  image: qdrant/qdrant:v1.20.2
  storage: {size: 20Gi, className: ""}
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}
