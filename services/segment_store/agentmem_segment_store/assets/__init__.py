"""Assets and loadouts, as rows."""
