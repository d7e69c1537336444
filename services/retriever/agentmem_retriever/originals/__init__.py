"""Originals, fetched from the store and parsed."""
