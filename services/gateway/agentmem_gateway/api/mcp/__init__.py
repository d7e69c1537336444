"""The Model Context Protocol: tools for memories and originals."""
