"""What can run a session: the built-in sandbox, a lifecycle adapter, or a GitHub Actions job."""
