"""One reader for each format. `detect.py` chooses among them."""
