"""Single questions to a session's keeper, from code that can wait."""

import json
from contextlib import suppress

from admin_policy.errors import Unavailable
from sessions import lines
from sessions.models import Session
from sessions.wire import link
from sessions.wire.lines import Target


def ask(session: Session, kind: int, payload: bytes, seconds: float) -> tuple[int, bytes] | None:
    """Its answer, or None if there was none in time. Raises OSError if nothing was sent."""
    decoder = link.Decoder()
    target = Target(kind="viewers", name=session.key)
    with lines.open_blocking(lines.machine_of(session), target) as keeper:
        keeper.settimeout(seconds)
        with suppress(OSError):
            keeper.sendall(link.pack(kind, payload))
            while data := keeper.recv(256 * 1024):
                for answer in decoder.feed(data):
                    return answer
    return None


def screen_and_dialogue(session: Session) -> tuple[str, str]:
    with suppress(OSError, Unavailable):
        if answer := ask(session, link.READ, b"", seconds=2):
            parts = json.loads(answer[1])
            return parts["screen"], parts["dialogue"]
    return "", ""
