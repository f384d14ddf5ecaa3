"""Four busy weeks of one person's work. Runs in a Django process: see `in_django`."""

import gzip
import json
import random
import uuid
from datetime import timedelta

from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import connection, transaction
from django.utils import timezone

from admin_policy.models import AuditEvent, Repo, User
from cards.models import Card, CardEvent, Delivery, Run
from sessions import archive
from sessions.models import (
    Archive,
    ChangedFile,
    Chapter,
    ChapterText,
    DailyUsage,
    SavedWork,
    Session,
    SessionEvent,
    Usage,
    Workspace,
)

LANES = {"Todo": 15, "Human Review": 5, "Done": 80}
SPAN = timedelta(days=28)  # Retention would remove anything much older.
UNFINISHED = 20
# For each card or session. Together, the first three make 100 events.
SESSION_EVENTS, CARD_EVENTS, AUDIT_EVENTS, REPLIES, FILES = 60, 30, 10, 10, 5
AUDITED = ["card.created", "card.approved", "session.created", "session.stopped", "run.started"]
PROMPT = "Words that a person wrote. " * 80
PATCH = "diff --git a/{0} b/{0}\n--- a/{0}\n+++ b/{0}\n@@ -1 +1,10 @@\n-old\n" + "+x = 1\n" * 10


@transaction.atomic
def fill(count, seed):
    """As many cards as sessions. The sessions that no card ran are crabboxes."""
    chance, start = random.Random(seed), timezone.now() - SPAN
    owner, repo = User.objects.bootstrap(), Repo.objects.get()
    times = [start + SPAN * number / count for number in range(count)]
    lanes = chance.choices(list(LANES), LANES.values(), k=count)
    cards = Card.objects.bulk_create(
        Card(owner=owner, repo=repo, title=f"Task {number}", prompt=PROMPT, lane=lane, **dated(at))
        for number, (lane, at) in enumerate(zip(lanes, times, strict=True))
    )
    sessions = add_sessions(cards, times)
    works = add_work(sessions, chance)
    ran = [each for each in zip(cards, sessions, works, strict=True) if each[0].lane != "Todo"]
    add_runs(ran)
    add_events(cards, sessions, chance)
    add_spending(sessions, chance)
    add_recordings(sessions, chance)
    card, session, work = max(ran, key=lambda each: (each[0].lane != "Done", each[0].pk))
    add_files(session, work)
    return {"card": card.key, "session": session.key, "chapter": session.chapters.get().pk}


def dated(at):
    return {"created_at": at, "updated_at": at}


def add_sessions(cards, times):
    owner = cards[0].owner
    commit = {"base_branch": "main", "branch": "b", "pushed_commit": "b" * 40}
    workspaces = Workspace.objects.bulk_create(
        Workspace(owner=owner, repo=card.repo, **commit) for card in cards
    )
    sessions = [
        Session(
            owner=owner,
            workspace=workspace,
            status="stopped",
            command="codex" if card.lane == "Todo" else "",
            purpose=card.title,
            summary=card.title,
            prompt=PROMPT,
            started_at=at,
            stopped_at=at,
            **dated(at),
        )
        for card, workspace, at in zip(cards, workspaces, times, strict=True)
    ]
    for session in [each for each in sessions if each.command][-UNFINISHED:]:
        # A runner's, so that no sandbox is looked for.
        session.status, session.backend, session.stopped_at = "pending_adapter", "actions", None
    Session.objects.bulk_create(sessions)
    Archive.objects.bulk_create(
        Archive(session=each, is_final=True, event_count=SESSION_EVENTS) for each in sessions
    )
    return sessions


def add_work(sessions, chance):
    facts = {"base_commit": "a" * 40, "head_commit": "b" * 40, "additions": 50, "deletions": 5}
    works = SavedWork.objects.bulk_create(
        SavedWork(session=session, file_count=FILES, **facts) for session in sessions
    )
    insert(
        ChangedFile(status="modified", additions=10, deletions=1, binary=False),
        ["work_id", "position", "path"],
        (
            (work.pk, position, f"src/{number}.py")
            for work in works
            for position, number in enumerate(chance.sample(range(2000), FILES))
        ),
    )
    return works


def add_runs(ran):
    runs = Run.objects.bulk_create(
        Run(
            card=card,
            attempt=1,
            workspace=session.workspace,
            session=session,
            status="completed" if card.lane == "Done" else "review",
            outcome="changed",
            summary=PROMPT[:600],
            ended_at=session.stopped_at,
        )
        for card, session, _ in ran
    )
    Delivery.objects.bulk_create(
        Delivery(card=card, workspace=session.workspace, state="merged")
        for card, session, _ in ran
        if card.lane == "Done"
    )
    with connection.cursor() as cursor:
        cursor.executemany(
            f"UPDATE {Card._meta.db_table} SET run_id = %s, work_id = %s WHERE id = %s",
            [(run.pk, work.pk, card.pk) for run, (card, _, work) in zip(runs, ran, strict=True)],
        )


def add_events(cards, sessions, chance):
    said = {"actor": "system", "message": "Something happened, and this line says what it was"}
    insert(SessionEvent(**said), ["session_id"], side_by_side(sessions, SESSION_EVENTS))
    insert(CardEvent(**said), ["card_id"], side_by_side(cards, CARD_EVENTS))
    stored = connection.ops.adapt_datetimefield_value
    insert(
        AuditEvent(actor="bootstrap"),
        ["created_at", "action", "target"],
        (
            (stored(card.created_at), action, card.key)
            for card in cards
            for action in chance.choices(AUDITED, k=AUDIT_EVENTS)
        ),
    )


def add_spending(sessions, chance):
    stored = connection.ops.adapt_datetimefield_value
    tokens = {"input_tokens": 30_000, "cached_tokens": 25_000, "output_tokens": 500}
    costs = {session: chance.randrange(1, 999) / 10_000 for session in sessions}
    insert(
        Usage(model="gpt-5", **tokens),
        ["id", "session_id", "time", "cost"],
        (
            (uuid.uuid4().hex, session.pk, stored(session.created_at), cost)
            for session, cost in costs.items()
            for _ in range(REPLIES)
        ),
    )
    sums = {name: count * REPLIES for name, count in tokens.items()}
    insert(
        DailyUsage(repo=sessions[0].workspace.repo, **sums),
        ["session_id", "day", "known_cost"],
        (
            (session.pk, str(session.created_at.date()), cost * REPLIES)
            for session, cost in costs.items()
        ),
    )


def side_by_side(rows, count):
    """Twenty are at work at once, so that their events are mingled."""
    for first in range(0, len(rows), 20):
        yield from [(row.pk,) for row in rows[first : first + 20]] * count


def insert(like, varying, rows):
    """Rows that differ from `like` in these columns alone. `bulk_create` would take minutes."""
    fields = [
        field
        for field in like._meta.concrete_fields
        if not field.primary_key and field.column not in varying
    ]
    same = tuple(field.get_db_prep_save(field.pre_save(like, True), connection) for field in fields)
    columns = [*varying, *(field.column for field in fields)]
    names, gaps = ", ".join(map(connection.ops.quote_name, columns)), ["%s"] * len(columns)
    with connection.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {like._meta.db_table} ({names}) VALUES ({', '.join(gaps)})",
            (row + same for row in rows),
        )


def add_recordings(sessions, chance):
    words = [f"word{number}" for number in range(900)]
    chapters = Chapter.objects.bulk_create(
        Chapter(session=session, starts=0, ends=1) for session in sessions
    )
    ChapterText.objects.bulk_create(
        ChapterText(chapter=chapter, text=" ".join(chance.choices(words, k=100)))
        for chapter in chapters
    )


def add_files(session, work):
    """Only the session whose pages are opened has anything in storage."""
    archive.store(session, "changes.patch", "".join(map(PATCH.format, work.files.all())))
    for item in archive.HISTORY:
        archive.store(session, item, "A line of it\n" * 200)
    lines = "".join(f"{json.dumps(line)}\n" for line in [(0, 80, 24, ""), (1, "o", "word7")])
    default_storage.save(
        session.chapters.get().stored_as, ContentFile(gzip.compress(lines.encode()))
    )
