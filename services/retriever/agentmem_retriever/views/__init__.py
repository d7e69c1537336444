"""Writing what the model sees of an original: its view, and answers to recall."""
