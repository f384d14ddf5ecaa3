"""One session's terminal: its screen, its viewers, and the pace of its output."""

import asyncio
import time
from collections import defaultdict

from sessions.host.keeper.activity import ActivityWatch
from sessions.host.keeper.connection import Connection
from sessions.host.keeper.courier import Courier
from sessions.host.keeper.dialogue import Dialogue
from sessions.host.keeper.presence import Presence
from sessions.host.keeper.recorder import Recorder
from sessions.host.keeper.screen import Screen
from sessions.host.keeper.source import Receipt, Source
from sessions.host.keeper.viewer import Viewer
from sessions.host.paths import SessionFiles
from sessions.wire import link

# Output waits this long for viewers at most. Then it goes on without them.
PATIENCE = 0.5


class Hub:
    def __init__(self, files: SessionFiles, elapsed: float) -> None:
        self.activity = ActivityWatch()
        self.screen = Screen(self._answer_query, self.activity.note_bell)
        self.recorder = Recorder(self.screen, self.flush, files.recording, elapsed)
        self.dialogue = Dialogue(files.dialogue)
        self.courier = Courier(self)
        self.presence = Presence()
        self.has_had_input = self.runs_agent = False
        self._viewers: set[Viewer] = set()
        self.source: Source | None = None
        self._interactive = False
        self._patience: asyncio.TimerHandle | None = None

    @property
    def fixed_size(self) -> tuple[int, int]:
        return self.screen.size if self._interactive else (0, 0)

    def picture(self) -> bytes:
        return self.screen.snapshot() if self._interactive else self.screen.flowing_text()

    @property
    def has_viewers(self) -> bool:
        return bool(self._viewers)

    @property
    def generation(self) -> str:
        return self.source.generation if self.source else ""

    def connect(self, source: Source) -> None:
        self.source = source
        source.resize(*self.screen.size)

    def disconnect(self) -> None:
        if source := self.source:
            self.source = None
            source.close()

    def begin_interactive(self, *, is_agent: bool) -> None:
        """A program is about to use the terminal, so its size and its input now matter."""
        self._interactive, self.runs_agent = True, is_agent
        for viewer in self._viewers:
            viewer.redraw()

    def end_interactive(self) -> None:
        if self.source:
            self.source.drain()
        self.publish(self.screen.modes_off())
        self._interactive = self.runs_agent = False
        for viewer in self._viewers:
            viewer.show_size()

    def say(self, text: str) -> None:
        if text:
            self.publish(text.encode(errors="replace"))

    def publish(self, output: bytes) -> None:
        self.flush()
        self.pass_on(self.screen.feed(output))

    def flush(self) -> None:
        """Before a picture is taken, or it would show output that is still to be sent."""
        if self.source:
            self.source.flush()

    def pass_on(self, output: bytes) -> None:
        """Output that the screen has been fed."""
        if output:
            message = link.pack(link.OUTPUT, output)
            audiences: defaultdict[Connection, bytes] = defaultdict(bytes)
            for viewer in self._viewers:
                if viewer.takes(len(output)):
                    audiences[viewer.connection] += viewer.seat
            for connection, seats in audiences.items():
                connection.send(seats, message)
            self.recorder.note_output(output)
        self.activity.last_output_at = time.monotonic()
        self.pace()

    def type(self, data: bytes, done: Receipt) -> None:
        if self.source and self._interactive:
            self.source.write(data, done)
            self.has_had_input = True
        else:
            done(False)

    def resize(self, cols: int, rows: int) -> None:
        if (cols, rows) == self.screen.size or (self.source and not self.source.is_resizable):
            return
        self.activity.expect_redraw()
        self.flush()
        self.screen.resize(cols, rows)
        self.recorder.note_size()
        if self.source:
            self.source.resize(cols, rows)
        for viewer in self._viewers:
            viewer.show_size()

    def join(self, viewer: Viewer) -> None:
        self._viewers.add(viewer)
        if greeting := self.source and self.source.greeting():
            viewer.tell(greeting)

    def tell(self, news: bytes) -> None:
        for viewer in self._viewers:
            viewer.tell(news)

    def drop_viewers(self, code: int, reason: str) -> None:
        for viewer in list(self._viewers):
            viewer.close(reason, code)

    def leave(self, viewer: Viewer) -> None:
        self._viewers.discard(viewer)
        self.pace()

    def pace(self) -> None:
        """Read the terminal as fast as the fastest viewer can draw it."""
        waiting = False
        for viewer in self._viewers:
            if viewer.sets_pace:
                waiting = not viewer.window.has_room
                if not waiting:
                    break
        if self.source:
            self.source.set_reading(not waiting)
        if waiting and self._patience is None:
            self._patience = asyncio.get_running_loop().call_later(PATIENCE, self._stop_waiting)
        elif self._patience and not waiting:
            self._patience.cancel()
            self._patience = None

    async def close(self, reason: str) -> None:
        for viewer in list(self._viewers):
            viewer.close(reason)
        deadline = time.monotonic() + PATIENCE
        while self._viewers and time.monotonic() < deadline:
            await asyncio.sleep(0.005)

    def _stop_waiting(self) -> None:
        for viewer in self._viewers:
            viewer.sets_pace = False
        self.pace()

    def _answer_query(self, reply: bytes) -> None:
        if self.source and self.source.answers_queries and self._interactive:
            self.source.write(reply)
