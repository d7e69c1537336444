"""Speaks the client's protocol, assembles the prompt and runs the recall loop."""
