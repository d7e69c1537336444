"""One reader for each kind of content. `detect.read` chooses among them."""
