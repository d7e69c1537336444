"""Exact reads of an original: by SQL, JSON Pointer, line range or pattern."""
