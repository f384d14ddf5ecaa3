"""Programs that run inside a sandbox, as the package `guest`, on the standard library alone."""
