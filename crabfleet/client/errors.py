"""What can go wrong for a client. Each kind has the exit status that the CLI gives it."""


class Failure(Exception):
    """Carries a message that names the cause. It may hold the server's text."""

    exit_code = 1


class Misuse(Failure):
    exit_code = 2


class NotAllowed(Failure):
    exit_code = 3


class NoCredential(NotAllowed):
    """Nothing has been sent."""


class Missing(Failure):
    exit_code = 4


class Unreachable(Failure):
    """The server, or what was asked for, is away for now."""

    exit_code = 5


class TimedOut(Failure):
    exit_code = 124
