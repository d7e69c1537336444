"""The public gRPC API, generated from `proto/agentmem_kv/v1`."""
