"""Ranking the units of a document against a question."""
