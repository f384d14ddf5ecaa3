"""Keeping, searching and removing terminals' recordings. The keeper's recorder has the format."""

import gzip
import json
import re
from bisect import bisect_left
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from asgiref.sync import sync_to_async
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Exists, Min, OuterRef

from admin_policy.errors import BadInput
from admin_policy.models import User
from admin_policy.text import one_line, printable
from sessions.models import Chapter, ChapterText, Session

# Full-screen programs move the cursor where others would print a space or start a line.
CURSOR_MOVE = re.compile(r"\x1b\[[\d;]*[A-Hdf]|\x1bc|\r")
WORD = re.compile(r"[^\W_]+")
MAX_QUERY, MAX_HITS, CONTEXT = 200, 50, 60


@dataclass(frozen=True)
class Hit:
    session: Session
    chapter_id: int
    excerpt: str


def store(session: Session, content: bytes) -> None:
    """A chapter that is sent twice is kept once."""
    opening, *events = _lines(content)
    chapter = Chapter(session=session, starts=opening[0], ends=events[-1][0])
    known = session.chapters.filter(starts=chapter.starts)
    if known.exists():
        return
    default_storage.save(chapter.stored_as, ContentFile(content))
    lines = dict.fromkeys(_text(events).split("\n"))  # A redrawn line is indexed once.
    with transaction.atomic():
        if not known.exists():
            chapter.save()
            ChapterText.objects.create(chapter=chapter, text="\n".join(lines))


def read(chapter: Chapter) -> bytes:
    with default_storage.open(chapter.stored_as) as file:
        return bytes(file.read())


async def as_asciicast(chapters: list[Chapter]) -> AsyncIterator[bytes]:
    """Asynchronous, because Django would read a plain iterator whole before sending any of it."""
    for chapter in chapters:
        opening, _, events = gzip.decompress(await sync_to_async(read)(chapter)).partition(b"\n")
        if chapter is chapters[0]:
            _, columns, rows, _ = json.loads(opening)
            yield b'{"version": 2, "width": %d, "height": %d}\n' % (columns, rows)
        yield events


def search(user: User, query: str) -> list[Hit]:
    """Each session's first mention of these words, in this order. The newest sessions first."""
    if len(query) > MAX_QUERY:
        raise BadInput(f"a search is longer than the limit of {MAX_QUERY} characters")
    if not (words := WORD.findall(query)):
        return []
    phrase = ChapterText.objects.filter(text__has_phrase=" ".join(words))
    watchable = Session.objects.watchable_by(user).filter(pk=OuterRef("session"), removed=False)
    chapters = Chapter.objects.filter(Exists(watchable), pk__in=phrase.values("pk"))
    firsts = chapters.values_list("session").annotate(Min("pk")).order_by("-session")[:MAX_HITS]
    found = dict(firsts)
    sessions = Session.objects.with_related().in_bulk(found)
    texts, pattern = ChapterText.objects.in_bulk(found.values()), _pattern(query)
    return [
        Hit(sessions[session], chapter, _excerpt(texts[chapter].text, pattern))
        for session, chapter in found.items()
    ]


def moment_of(chapter: Chapter, query: str) -> float:
    """When the words have appeared."""
    events, pattern = _lines(read(chapter))[1:], _pattern(query)

    def shown_by(index: int) -> bool:
        return bool(pattern.search(_text(events[: index + 1])))

    return float(events[bisect_left(range(len(events) - 1), True, key=shown_by)][0])


def remove(session: Session) -> None:
    for chapter in session.chapters.all():  # The files first, so a crash leaves none unnamed.
        default_storage.delete(chapter.stored_as)
    session.chapters.all().delete()


def _lines(content: bytes) -> list[Any]:
    return [json.loads(line) for line in gzip.decompress(content).splitlines()]


def _text(events: list[Any]) -> str:
    output = "".join(data for _, kind, data in events if kind == "o")
    return printable(CURSOR_MOVE.sub("\n", output))


def _pattern(query: str) -> re.Pattern[str]:
    words = r"[\W_]+".join(WORD.findall(query[:MAX_QUERY]))
    return re.compile(rf"(?<![^\W_]){words}(?![^\W_])", re.IGNORECASE)


def _excerpt(text: str, pattern: re.Pattern[str]) -> str:
    start, end = match.span() if (match := pattern.search(text)) else (0, 0)
    return one_line(text[max(start - CONTEXT, text.rfind("\n", 0, start), 0) : end + CONTEXT * 2])
