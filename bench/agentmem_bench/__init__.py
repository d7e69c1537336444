"""Benchmarks. They drive the product from outside, through its public API."""
