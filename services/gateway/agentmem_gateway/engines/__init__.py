"""The way to the engines: which of them a request goes to, and when."""
