"""Looking after a running fleet: backups, keys, readiness, metrics and the context of logs."""
