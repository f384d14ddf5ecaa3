"""Workspaces that an outside service makes for us, by the `crabfleet/v1` adapter contract."""
