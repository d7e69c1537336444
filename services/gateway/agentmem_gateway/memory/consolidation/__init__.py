"""Distilling episodes into summaries, facts and procedures. The model proposes, and code checks."""
