"""Where vectors are kept: in embedded Qdrant, or in a Qdrant server."""
