"""Benchmarks of skills, wikis and the code graph."""
