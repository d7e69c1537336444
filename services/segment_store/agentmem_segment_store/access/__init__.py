"""Keys, and what their owners have used."""
