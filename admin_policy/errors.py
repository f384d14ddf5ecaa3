"""The ways an action can refuse. Each carries a sentence for the person, and an HTTP status."""

DATABASE_AWAY = "the database is not answering, or its disk is full; try again in a moment"


class Refusal(Exception):
    status: int

    @property
    def headers(self) -> dict[str, str]:
        return {}


class BadInput(Refusal):
    status = 400


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    """Also for what exists but is hidden from the caller."""

    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class TooMany(Refusal):
    status = 429

    def __init__(self, message: str, *, retry_after: int = 0) -> None:
        """`retry_after` is in seconds, for a limit that waiting cures."""
        super().__init__(message)
        self.retry_after = retry_after

    @property
    def headers(self) -> dict[str, str]:
        return {"Retry-After": str(self.retry_after)} if self.retry_after else {}


class Unavailable(Refusal):
    status = 503


class Gone(Refusal):
    status = 410


class BadReply(Refusal):
    """From a service that we called."""

    status = 502
