"""Memories at the gateway: their API, capture from conversations, and injection into prompts."""
