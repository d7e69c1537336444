"""Folding: moving the older part of a conversation out of the prompt and into the store."""
