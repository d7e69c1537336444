"""Deciding which units of an original, and which of several originals, answer a question."""
