"""A conversation as data, and pure functions over it."""
