"""The SSH gateway: the CLI's commands, for whoever holds a linked key."""
