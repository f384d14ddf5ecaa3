"""Web apps that run in a sandbox, each served from a host name of its own."""
