"""Records as typed columns, for summaries and SQL."""
