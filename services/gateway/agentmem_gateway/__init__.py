"""The gateway. Read `reply/pipeline.py` first: it shows the whole of a request."""
