"""What the gateway costs in time: beside its peers, under load, and beside another tenant."""
