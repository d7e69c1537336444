"""`agentmem-kv estimate`: what the gateway would save on a team's own transcripts."""
