"""The fleet replay: many people's real sessions, with their pauses, on a model of a GPU."""
