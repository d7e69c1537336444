"""Actions, leases and signals, as rows."""
