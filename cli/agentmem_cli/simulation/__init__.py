"""A model of a GPU, and people who work on it in simulated time."""
