"""Indexing and reading skills, wikis and code."""
