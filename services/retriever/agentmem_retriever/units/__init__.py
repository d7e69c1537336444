"""The tree of units that a reader makes, and the helpers with which readers make it."""
