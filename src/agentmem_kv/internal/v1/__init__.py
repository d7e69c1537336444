"""The RPCs between services, generated from `proto/agentmem_kv/internal/v1`."""
