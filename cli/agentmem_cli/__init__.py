"""The `agentmem-kv` command: the only package that imports several services."""
