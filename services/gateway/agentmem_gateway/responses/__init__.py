"""Stored replies of the Responses protocol, which a request can go on from by their id."""
