"""Who is watching a terminal, and who is typing in it."""

import asyncio
import json
from collections import Counter
from collections.abc import Callable

from sessions.wire import link

TYPING_SECONDS = 2


class Presence:
    def __init__(self) -> None:
        self._names: dict[Callable[[bytes], None], str] = {}
        self._typed_at: dict[str, float] = {}
        self._loop = asyncio.get_running_loop()

    def arrive(self, tell: Callable[[bytes], None], name: str) -> None:
        """An empty name is someone with a link."""
        self._names[tell] = name
        self._announce()

    def leave(self, tell: Callable[[bytes], None]) -> None:
        if self._names.pop(tell, None) is not None:
            self._announce()

    def note_typing(self, name: str) -> None:
        began = name not in self._typed_at
        self._typed_at[name] = self._loop.time()
        if began:
            self._loop.call_later(0.01, self._announce)  # After the echo.
            self._loop.call_later(TYPING_SECONDS, self._see_if_stopped, name)

    def _see_if_stopped(self, name: str) -> None:
        due = self._typed_at[name] + TYPING_SECONDS
        if due > self._loop.time():
            self._loop.call_at(due, self._see_if_stopped, name)
        else:
            del self._typed_at[name]
            self._announce()

    def _announce(self) -> None:
        names = list(self._names.values())
        known = [name.partition("\n") for name in sorted(set(names)) if name]
        namesakes = Counter(shown for shown, _, _ in known)
        people = [
            {
                "name": f"{shown} ({login})" if namesakes[shown] > 1 else shown,
                "typing": f"{shown}\n{login}" in self._typed_at,
            }
            for shown, _, login in known
        ]
        news = json.dumps({"people": people, "guests": names.count("")}).encode()
        for tell in list(self._names):
            tell(link.pack(link.PRESENCE, news))
