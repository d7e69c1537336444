"""The clients' protocols. Only this folder knows a protocol's keys, stream events and errors."""
