"""Makes equal system prompts and tool lists equal bytes."""
