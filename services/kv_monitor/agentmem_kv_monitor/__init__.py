"""Reports what engines really did with their KV cache."""
