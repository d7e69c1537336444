"""Memory for agents that do not talk through the gateway: their hooks, and setting those up."""
