"""Who may use the gateway, what each owner has used, and the limits on that."""
