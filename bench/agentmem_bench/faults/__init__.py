"""`agentmem-kv bench faults`: the promises under kills and stalls, under load, and on large inputs."""
