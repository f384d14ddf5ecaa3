"""Embed tickets: whoever holds one can read and type in one terminal until it expires."""

import time

from django.conf import settings
from django.core.signing import BadSignature, Signer

PREFIX = "embed."
SHORTEST, USUAL, LONGEST = 60, 3600, 14400


def issue_ticket(key: str, seconds: float | None) -> tuple[str, int]:
    """Returns it, and the Unix time at which it expires."""
    lifetime = USUAL if seconds is None else min(max(seconds, SHORTEST), LONGEST)
    expires = int(time.time() + lifetime)
    return PREFIX + _signer(key).sign(str(expires)), expires


def is_ticket(token: str) -> bool:
    return token.startswith(PREFIX)


def ticket_admits(key: str, ticket: str) -> bool:
    try:
        return int(_signer(key).unsign(ticket.removeprefix(PREFIX))) > time.time()
    except (BadSignature, UnicodeError):
        return False


def _signer(key: str) -> Signer:
    return Signer(key=settings.EMBED_TICKET_SECRET, fallback_keys=[], sep=".", salt=f"embed {key}")
