"""A team's skills, documents and code, and the loadouts that bind them to agents."""
