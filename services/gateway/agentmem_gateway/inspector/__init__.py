"""The inspector: a log of requests, and the reasons why their prompts missed the cache."""
