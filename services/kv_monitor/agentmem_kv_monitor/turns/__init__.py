"""Taking turns: which conversations keep their prefixes in which engine's cache, and which wait."""
