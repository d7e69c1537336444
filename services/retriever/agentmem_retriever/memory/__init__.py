"""Searching a scope's memories, with the index, the words and the models that views use."""
