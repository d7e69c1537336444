"""Benchmarks of memory: what a search finds, how fast, and what consolidation adds."""
