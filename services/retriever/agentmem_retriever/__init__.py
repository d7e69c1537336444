"""Turns originals into views, and answers questions about them."""
