"""What all services share. Only the generated `agentmem_kv.v1` is public."""
