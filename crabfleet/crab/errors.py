class Refused(Exception):
    """A command cannot be done. The message is for the user."""

    exit_code = 1


class Misused(Refused):
    exit_code = 2
