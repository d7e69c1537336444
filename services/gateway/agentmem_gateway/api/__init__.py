"""The transports: REST, gRPC, MCP and the inspector's page, with their keys and limits."""
