"""What is kept of a session outside the database, in Django's storage."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Literal, get_args

from celery import shared_task
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db.models import Count, F, Q
from django.utils import timezone

from admin_policy.text import one_line, printable
from sessions import keeper_client
from sessions.facts import work_facts
from sessions.models import UNFINISHED, Archive, Session
from sessions.schemas import EventOut

History = Literal["events.ndjson", "transcript.md", "summary.json", "screen.txt", "dialogue.md"]
Item = History | Literal["changes.patch", "interim-screen.txt", "interim-dialogue.md"]
HISTORY: tuple[History, ...] = get_args(History)
# If a machine goes down, these are the last that is known. They never overwrite the final ones.
INTERIM: dict[Item, Item] = {
    "screen.txt": "interim-screen.txt",
    "dialogue.md": "interim-dialogue.md",
}
WRITING_TIME = timedelta(minutes=1)
REFRESH_AFTER, REFRESH_EVENTS, BATCH = timedelta(minutes=1), 20, 25


def store(session: Session, item: Item, content: str) -> None:
    if content:
        default_storage.save(session.stored_as(item), ContentFile(content.encode()))


def read(session: Session, item: Item) -> str:
    try:
        with default_storage.open(session.stored_as(item)) as file:
            return str(file.read().decode())
    except FileNotFoundError:
        return read(session, INTERIM[item]) if item in INTERIM else ""


def refresh_archives() -> None:
    """Write those that are behind. A live session's terminal may have moved on with no event."""
    kept = Session.objects.filter(history_removed=False).values("pk")
    unsealed = Session.objects.filter(pk__in=kept.exclude(archive__is_final=True))
    behind = unsealed.alias(event_count=Count("events")).filter(
        Q(archive=None)
        | ~Q(status__in=UNFINISHED)
        | Q(event_count__gte=F("archive__event_count") + REFRESH_EVENTS)
        | Q(archive__updated_at__lt=timezone.now() - REFRESH_AFTER)
    )
    oldest = behind.order_by(F("archive__updated_at").asc(nulls_first=True))
    for pk in oldest.values_list("pk", flat=True)[:BATCH]:
        write_archive(pk)


@contextmanager
def sole_writer(pk: int) -> Iterator[Archive | None]:
    """None if another process is writing. A lease, since storage is too slow for a transaction."""
    Archive.objects.get_or_create(session_id=pk)
    row, now = Archive.objects.filter(pk=pk), timezone.now()
    if not row.exclude(writing_until__gt=now).update(writing_until=now + WRITING_TIME):
        yield None
        return
    try:
        yield row.first()
    finally:
        row.update(writing_until=None)


@shared_task
def write_archive(pk: int) -> None:
    """If another process is writing it, `refresh_archives` comes back to it."""
    sessions = Session.objects.with_related().filter(pk=pk, history_removed=False)
    if not sessions.exists():
        return
    with sole_writer(pk) as archive:
        if archive and not archive.is_final and (session := sessions.first()):
            is_final, count = _is_settled(session), _write_files(session)
            written = {"event_count": count, "is_final": is_final, "updated_at": timezone.now()}
            Archive.objects.filter(pk=pk).update(**written)


def _write_files(session: Session) -> int:
    """Returns the number of events."""
    events = list(session.events.order_by("id"))
    screen, dialogue = _terminal(session)
    files: dict[Item, str] = {
        "events.ndjson": "".join(
            f"{EventOut.of(event).model_dump_json(by_alias=True)}\n" for event in events
        ),
        "transcript.md": transcript(session, with_terminal=False) + _as_sections(screen, dialogue),
        "summary.json": json.dumps(
            _facts(session) | {"id": session, "event_count": len(events)}, default=str
        ),
    }
    for (item, interim), content in zip(INTERIM.items(), (screen, dialogue), strict=True):
        if not session.is_finished:
            files[interim] = content
        elif content and not default_storage.exists(session.stored_as(item)):
            files[item] = content
    for item, content in files.items():
        store(session, item, content)
    for interim in INTERIM.values() if session.is_finished else ():
        default_storage.delete(session.stored_as(interim))
    return len(events)


def _is_settled(session: Session) -> bool:
    """Another system's session ends at once, and its keeper hands in the terminal afterwards."""
    if not (session.is_finished and session.stopped_at):
        return False
    return (
        session.is_sandboxed
        or not session.phase
        or timezone.now() - session.stopped_at > REFRESH_AFTER
    )


def _facts(session: Session) -> dict[str, object]:
    workspace = session.workspace
    work = work_facts(session)
    heartbeat = work["last_heartbeat_at"]
    return {
        "repo": workspace.repo,
        "branch": workspace.starts_from,
        "runtime": session.runtime,
        "owner": session.owner,
        "created_by": session.creator,
        "parent": session.parent,
        "root": session.root or session,
        "status": session.status,
        **work | {"last_heartbeat_at": heartbeat and heartbeat.isoformat()},
        "purpose": session.purpose,
        "summary": session.summary,
    }


def transcript(session: Session, *, with_terminal: bool, newest: int | None = None) -> str:
    facts = _facts(session)
    lines = [f"# {session}", "", *(f"{name}: {value or 'none'}" for name, value in facts.items())]
    lines += ["", "## Events", ""]
    for event in reversed(session.events.order_by("-id").defer("payload")[:newest]):
        time = event.created_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        lines.append(f"- {time} {event.actor}: {one_line(event.message, 1000)}")
    return "\n".join(lines) + "\n" + (_as_sections(*_terminal(session)) if with_terminal else "")


def _terminal(session: Session) -> tuple[str, str]:
    if session.is_finished:
        return read(session, "screen.txt"), read(session, "dialogue.md")
    return keeper_client.screen_and_dialogue(session)


def _as_sections(screen: str, dialogue: str) -> str:
    lines = ["", "## Conversation", "", dialogue.rstrip()] if dialogue else []
    if screen := printable(screen).strip("\n"):
        lines += ["", "## Terminal", "", *(f"    {line}".rstrip() for line in screen.split("\n"))]
    return "".join(f"{line}\n" for line in lines)
