"""The APIs by which other services make and steer sessions."""
