"""The clients of the engine and of the four other services."""
