"""A context budget that follows the engines' KV cache."""
