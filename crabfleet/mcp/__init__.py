"""`crabfleet mcp`: cards and sessions as tools for an assistant."""
