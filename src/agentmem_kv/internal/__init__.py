"""Private to AgentMem-KV."""
