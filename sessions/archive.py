"""What is kept of a finished session outside the database."""

from typing import Literal

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from admin_policy.text import printable
from sessions.models import Session

Item = Literal["changes.patch", "screen.txt"]


def store(session: Session, item: Item, content: str) -> None:
    if content:
        default_storage.save(f"sessions/{session.key}/{item}", ContentFile(content.encode()))


def read(session: Session, item: Item) -> str:
    try:
        with default_storage.open(f"sessions/{session.key}/{item}") as file:
            return str(file.read().decode())
    except FileNotFoundError:
        return ""


def transcript(session: Session, *, with_terminal: bool) -> str:
    workspace = session.workspace
    actions_fields = ["work_key", "work_kind", "work_state", "work_phase", "source_url"]
    facts = {
        "repo": workspace.repo,
        "branch": workspace.starts_from,
        "runtime": session.runtime,
        "owner": session.owner,
        "created_by": session.owner,
        "parent": session.parent,
        "root": session.root or session,
        "status": session.status,
        **dict.fromkeys([*actions_fields, "github_run_url"]),
        "codex_thread_id": workspace.thread_id,
        "codex_turn_id": None,
        "last_heartbeat_at": session.heartbeat_at and session.heartbeat_at.isoformat(),
        "completion_reason": session.problem,
        "purpose": session.purpose,
        "summary": session.summary,
    }
    lines = [f"# {session}", "", *(f"{name}: {value or 'none'}" for name, value in facts.items())]
    lines += ["", "## Events", ""]
    for event in session.events.order_by("id"):
        time = event.created_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        lines.append(f"- {time} {event.actor}: {event.message}")
    if with_terminal and (screen := printable(read(session, "screen.txt")).strip("\n")):
        lines += ["", "## Terminal", "", *(f"    {line}".rstrip() for line in screen.split("\n"))]
    return "\n".join(lines) + "\n"
