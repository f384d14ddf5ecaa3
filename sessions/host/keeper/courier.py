"""Giving a message to the program on a terminal, so that it is submitted once or not at all.

The text is pasted, and Enter is pressed only once the program has shown that it took the text.
So an Enter is never taken as part of the paste, and never answers a dialog.
"""

import asyncio
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from sessions.host.keeper.source import NOT_TAKING_INPUT, Undelivered

if TYPE_CHECKING:
    from sessions.host.keeper.hub import Hub

READY_SECONDS, SHOWN_SECONDS = 20, 8
# Some agents take an Enter that closely follows a paste as a line of it.
SETTLE_SECONDS = 0.15
ENDING_LENGTH = 16
# What agents show in place of a long paste.
FOLDED_PASTE = re.compile(r"\[paste", re.IGNORECASE)
ANSI_STYLE = re.compile(rb"\x1b\[[0-9;:]*m")
NOT_A_LETTER = re.compile(r"[\s│┃▌▏]")
CHANGED_HANDS = "another program took the terminal before the input reached it"
IN_DIALOG = "the agent is waiting for an answer in a dialog; attach, and answer that first"


class Courier:
    def __init__(self, hub: "Hub") -> None:
        self._hub = hub
        self._one_at_a_time = asyncio.Lock()
        self.wait_for("")

    def wait_for(self, sign: str) -> None:
        """The next message is held until this text appears anew."""
        self._sign = sign.encode()
        self._signs_before = self._signs() if sign else 0

    async def deliver(self, text: str, *, enter: bool) -> None:
        """The text holds no control character but tabs and newlines. Raises Undelivered."""
        hub, screen = self._hub, self._hub.screen
        async with self._one_at_a_time:
            if hub.runs_agent:  # One that is still starting would drop what it is sent.
                await self._until(self._agent_is_ready, READY_SECONDS)
                self.wait_for("")
            if not screen.takes_pastes:
                await self._type(text.encode() + b"\r" * enter)
                return
            before, generation = self._mentions(text), hub.generation
            await self._type(b"\x1b[200~%s\x1b[201~" % text.encode())
            if not await self._until(lambda: self._mentions(text) > before, SHOWN_SECONDS):
                raise Undelivered("the program did not show the text, so Enter was not pressed")
            if enter:
                await asyncio.sleep(SETTLE_SECONDS if hub.runs_agent else 0)
                if generation != hub.generation:
                    raise Undelivered(CHANGED_HANDS)
                await self._type(b"\r")

    def _agent_is_ready(self) -> bool:
        has_shown_it = not self._sign or self._signs() > self._signs_before
        return self._hub.screen.takes_pastes and has_shown_it

    def _signs(self) -> int:
        return ANSI_STYLE.sub(b"", self._hub.screen.flowing_text()).count(self._sign)

    def _mentions(self, text: str) -> int:
        shown = NOT_A_LETTER.sub("", self._hub.screen.visible_text())
        ending = NOT_A_LETTER.sub("", text)[-ENDING_LENGTH:]
        return shown.count(ending) + len(FOLDED_PASTE.findall(shown))

    async def _type(self, keys: bytes) -> None:
        hub = self._hub
        if hub.activity.is_in_dialog(hub.screen.title):
            raise Undelivered(IN_DIALOG)
        failure: asyncio.Future[Undelivered | None] = asyncio.Future()

        def note(delivered: bool | None, why: str = NOT_TAKING_INPUT, /) -> None:
            failure.set_result(
                None if delivered else Undelivered(why, for_certain=delivered is False)
            )

        hub.type(keys, note)
        hub.activity.note_input(b"")
        if cause := await failure:
            raise cause

    async def _until(self, condition: Callable[[], bool], seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return condition()
