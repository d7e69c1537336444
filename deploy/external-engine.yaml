# For an engine, or a router, that already runs. One on this host is at host.docker.internal.
#
#   AGENTMEM_UPSTREAM=http://gpu-host:8000/v1 docker compose -f compose.yaml -f deploy/external-engine.yaml up
x-hosts: &hosts ["host.docker.internal:host-gateway"]

services:
  vllm: !reset null

  gateway:
    extra_hosts: *hosts
    environment:
      AGENTMEM_UPSTREAM: &upstream ${AGENTMEM_UPSTREAM:?Set AGENTMEM_UPSTREAM to the engine's URL, ending in /v1}
      AGENTMEM_UPSTREAM_API_KEY: ${AGENTMEM_UPSTREAM_API_KEY:-}
    depends_on:
      vllm: !reset null

  retriever:
    depends_on:
      vllm: !reset null

  kv_monitor:
    extra_hosts: *hosts
    environment:
      AGENTMEM_UPSTREAM: *upstream
      AGENTMEM_KV_EVENTS: ${AGENTMEM_KV_EVENTS:-}
