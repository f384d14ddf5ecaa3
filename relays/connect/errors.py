class CannotShare(Exception):
    """Shown to the person as it is, so it says what to do."""
