"""Our database back end for PostgreSQL."""
