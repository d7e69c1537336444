"""Originals by content hash, and the DAG of frozen renderings."""
