"""How agents in one scope divide work: actions, leases and signals."""
