"""A runner's structured events. Each has a key, so sending one again adds nothing."""

import json
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import Count, Sum
from django.utils import timezone

from admin_policy.errors import BadInput, Conflict, Forbidden, TooLarge
from admin_policy.inputs import clean_line
from admin_policy.json_api import Shape
from admin_policy.text import NOT_TEXT, printable, shorten
from sessions.actions import announce
from sessions.models import Session, SessionEvent
from sessions.runtimes.actions.work import locked_work
from sessions.wire.redaction import redact_json

KB = 1024
MAX_REQUEST, MAX_PAYLOAD, MAX_STRING = 96 * KB, 64 * KB, 16 * KB
MAX_DEPTH, MAX_MEMBERS, MAX_MESSAGE = 16, 1024, 1000
MAX_EVENTS, MAX_STORED = 2048, 8 * KB * KB
REPLAY_AFTER_END = timedelta(minutes=5)


class StructuredEvent(Shape):
    event_key: str | None = None
    type: str | None = None
    message: str | None = None
    payload: Any = None


@transaction.atomic
def add_event(session: Session, sent: StructuredEvent) -> tuple[SessionEvent, bool]:
    """Returns the stored event, and whether it was there already."""
    session = locked_work(session, even_if_ended=True).session
    key = clean_line(sent.event_key, "eventKey", 240, required=True)
    content = {
        "type": clean_line(sent.type, "type", 120, required=True),
        "message": _clean_message(sent.message),
        "payload": _clean_payload(sent.payload),
    }
    stored = session.events.filter(key=key).first()
    text = _canonical(content)
    is_same = stored and text == _canonical({name: getattr(stored, name) for name in content})
    if session.stopped_at and not (
        is_same and timezone.now() - session.stopped_at <= REPLAY_AFTER_END
    ):
        raise Forbidden(f"session is {session.status}")
    if stored:
        if not is_same:
            raise Conflict("that eventKey already stands for another event")
        return stored, True
    so_far = session.events.exclude(key="").aggregate(
        count=Count("id"), size=Sum("size", default=0)
    )
    if so_far["count"] >= MAX_EVENTS or so_far["size"] + len(text) > MAX_STORED:
        raise TooLarge(f"a session holds at most {MAX_EVENTS} structured events, and 8 MiB of them")
    announce(session, session.key)
    return session.events.create(
        actor=session.owner.actor, key=key, size=len(text), **content
    ), False


def _clean_message(message: str | None) -> str:
    clean_line(message, "message", MAX_MESSAGE, required=True)
    return shorten(redact_json(printable(message or "").strip()), MAX_MESSAGE)


def _clean_payload(payload: Any) -> Any:
    version = payload.get("version") if isinstance(payload, dict) else None
    if type(version) is not int or version < 1:
        raise BadInput("payload must be an object with an integer version of 1 or more")
    members, waiting = 0, [(payload, 1)]
    while waiting:
        value, depth = waiting.pop()
        if isinstance(value, dict | list):
            members += len(value)
            if depth > MAX_DEPTH or members > MAX_MEMBERS:
                raise BadInput(
                    f"payload is deeper than {MAX_DEPTH}, or has over {MAX_MEMBERS} members"
                )
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            waiting += [(part, depth + 1) for part in parts]
        elif isinstance(value, str) and (
            NOT_TEXT.search(value) or len(value.encode()) > MAX_STRING
        ):
            raise BadInput("a string in payload is longer than 16 KiB, or is not text")
    if len(_canonical(payload)) > MAX_PAYLOAD:
        raise TooLarge("payload is larger than the limit of 64 KiB")
    return redact_json(payload)


def _canonical(value: Any) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
