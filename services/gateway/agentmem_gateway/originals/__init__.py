"""Stored originals outside a chat request: storing, reading and deleting them."""
