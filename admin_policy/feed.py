"""The change feed. A change is a row, so it commits with what it announces, in any process."""

import asyncio
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from asgiref.sync import sync_to_async
from django.conf import settings
from django.db import Error, connection, transaction
from django.db.models import Max
from django.utils import timezone

from admin_policy import nudges
from admin_policy.models import Change

logger = logging.getLogger(__name__)

KEPT_FOR = timedelta(minutes=10)

# Topics are the keys of cards and sessions, and these:
CONFIG = "config"
OUTPUT = "output"  # A session's last line or activity. Frequent, and never urgent.
ACCESS = "access"

Listener = Callable[[set[str]], None]


def announce(topic: str, *, to: int | None = None) -> None:
    """Tell one user's open pages, or everyone's."""
    _add(topic, {to})


def announce_owned(topic: str, *audience: int | None) -> None:
    """Tell those who can see something private. With shared tenancy, that is everyone."""
    _add(topic, {None} if settings.SHARED_TENANCY else set(filter(None, audience)))


@transaction.atomic(savepoint=False)
def _add(topic: str, user_ids: Iterable[int | None]) -> None:
    """Transactions take turns, so a reader never sees an id before a lower one."""
    Change.objects.bulk_create(Change(topic=topic, audience_id=each) for each in user_ids)
    if settings.REDIS_URL:
        transaction.on_commit(nudges.send)


def prune() -> None:
    Change.objects.filter(created_at__lt=timezone.now() - KEPT_FOR).delete()


def latest_change() -> int:
    return int(Change.objects.aggregate(latest=Max("id"))["latest"] or 0)


class Tail:
    """Reads the feed once for all the sockets of this process, while there are any."""

    def __init__(self) -> None:
        self._listeners: dict[Listener, int | None] = {}
        self._task: asyncio.Task[None] | None = None

    @contextmanager
    def listening(self, user_id: int | None, since: int, listener: Listener) -> Iterator[None]:
        """Call the listener with the topics of this user's changes, or of all, after `since`."""
        self._listeners[listener] = user_id
        self._task = self._task or asyncio.create_task(self._follow(since))
        try:
            yield
        finally:
            del self._listeners[listener]
            if not self._listeners:
                self._task.cancel()
                self._task = None

    async def _follow(self, position: int) -> None:
        async for _ in nudges.received():
            try:
                changes = await sync_to_async(_changes_after)(position)
            except Error as error:
                logger.warning("Could not read the change feed: %s", error)
                continue
            if not changes:
                continue
            position = changes[-1][0]
            for listener, user_id in list(self._listeners.items()):
                if topics := {
                    topic for _, topic, to in changes if None in (to, user_id) or to == user_id
                }:
                    listener(topics)


def _changes_after(position: int) -> list[tuple[int, str, int | None]]:
    rows = Change.objects.filter(id__gt=position).order_by("id")
    try:
        return list(rows.values_list("id", "topic", "audience"))
    except Error:
        connection.close()  # Otherwise it is kept, since opening SQLite costs more than a poll.
        raise


tail = Tail()
