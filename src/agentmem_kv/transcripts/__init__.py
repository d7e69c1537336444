"""Reading the transcripts that Claude Code and Codex keep of their sessions."""
