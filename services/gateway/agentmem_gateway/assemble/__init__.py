"""Building the engine's prompt from the client's request."""
