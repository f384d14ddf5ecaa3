"""What every step of a session shares: its terminal, its host, and a way to open a sandbox."""

import asyncio
import json
import os
import signal
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from admin_policy.datadir import write_atomically
from admin_policy.text import printable, shorten
from sessions.agents import AGENTS, narration
from sessions.agents.command import CommandAgent
from sessions.host.keeper.control import Control
from sessions.host.keeper.hub import Hub
from sessions.host.keeper.pty import Pty
from sessions.host.keeper.pulling import obtain_image
from sessions.host.keeper.sandboxed import Guest, SandboxError
from sessions.host.keeper.unattended import LAST_WORDS_SECONDS, read_lines
from sessions.host.keeper.watchdog import Breach, Watchdog
from sessions.host.sandbox import Sandbox
from sessions.wire.job import Phase, Status, Steering
from sessions.wire.packets import memory_file
from sessions.wire.places import MIRROR, guest_program

QUIET_SECONDS = 300
SCRIPT_SECONDS = 3600
LOG_LINES = 150
GAUGES = ("memory_mb", "processes", "disk_mb", "expires_at", "expiring", "ports")

Steered = Callable[[Steering], bool]


def stopped(steering: Steering) -> bool:
    return steering.stop


class Stopped(Exception):
    """A person stopped the session."""


class Stage:
    def __init__(self, sandbox: Sandbox, bwrap: Path) -> None:
        self.sandbox, self.bwrap = sandbox, bwrap
        self.job, self.files = sandbox.job, sandbox.session
        self.agent = (
            CommandAgent(**self.job.profile) if self.job.profile else AGENTS[self.job.agent]
        )
        self.thread_id = (
            self.files.thread.read_text() if self.files.thread.exists() else self.job.thread_id
        )
        self.hub = Hub(self.files, elapsed=time.time() - self.files.job.stat().st_mtime)
        self.control = Control(self.files, self._status, self._explain_refusal)
        self._watchdog = Watchdog(
            sandbox, self.hub.activity, lambda: self.control.steering.extensions
        )
        self._phase: Phase = "starting"

    def enter(self, phase: Phase) -> None:
        self._phase = phase
        self.hub.activity.forget()
        self.control.announce()

    def note_thread(self, thread_id: str) -> None:
        if thread_id != self.thread_id:
            self.thread_id = thread_id
            with suppress(OSError):  # Only a keeper that follows this one needs it.
                write_atomically(self.files.thread, thread_id.encode())

    @asynccontextmanager
    async def open_sandbox(self, *, read_only: bool = False) -> AsyncIterator[Guest]:
        if self.job.image and not self.sandbox.image:
            await self._obtain_image()
        try:
            async with Guest(self.sandbox, self.bwrap, read_only=read_only) as guest:
                self.hub.connect(Pty(guest.terminal, self.hub.screen.feed, self.hub.pass_on))
                self.hub.activity.listen(guest.hooks, self._note_speech)
                self.control.offer_gateway(guest.gateway)
                guard = asyncio.create_task(self._guard(guest))
                try:
                    await self._furnish(guest)
                    if not read_only:
                        guest.open_door(self.files.door)
                    yield guest
                except SandboxError as error:
                    raise (guard.result() if guard.done() else error) from None
                finally:
                    guard.cancel()
                    self.control.offer_gateway(None)
                    asyncio.get_running_loop().remove_reader(guest.hooks)
        finally:
            self.hub.disconnect()

    async def _obtain_image(self) -> None:
        def announce(news: str) -> None:
            if self._phase == "starting":
                self.enter("setting_up")
            self.hub.say(narration.notice(news))

        def show(line: str) -> None:
            self.hub.say(narration.detail(line))

        pull = asyncio.create_task(obtain_image(self.sandbox, self.bwrap, announce, show))
        if await self.steered_before(pull, stopped):
            pull.cancel()
            await asyncio.wait([pull])
            raise Stopped
        self.sandbox.image = pull.result()

    async def _furnish(self, guest: Guest) -> None:
        """Sets up the home, and the first time fetches the submodules and large files."""
        marker = self.sandbox.workspace.completed
        fresh = [] if marker.exists() else ["--fresh"]
        with memory_file() as output:
            argv = guest_program("furnish", MIRROR, self.job.origin, *fresh)
            command = guest.start(argv, [output.fileno()] * 3)
            await self.ends_in_time(guest, command)
            output.seek(0)
            printed = output.read(4096).decode(errors="replace").strip()
        if command.result():
            cause = printed.rpartition("\n")[2]
            self.hub.say(narration.warning(f"The agents' settings could not be written: {cause}"))
        elif fresh:
            failures = []
            for script in json.loads(printed):
                self.enter("setting_up")
                failures.append(await self._run_script(guest, script))
            if not any(failures):
                marker.touch()

    def _note_speech(self, word: bytes, facts: bytes) -> None:
        thread_id = self.hub.dialogue.note(word, facts)
        if thread_id and self.job.command and self.hub.runs_agent:
            self.note_thread(thread_id)

    def _explain_refusal(self, reason: str) -> None:
        """Unless a program is drawing the screen, which a stray line would spoil."""
        screen = self.hub.screen
        if not (self.hub.runs_agent or screen.is_full_screen or screen.takes_pastes):
            self.hub.say(narration.warning(reason))

    async def _guard(self, guest: Guest) -> Breach:
        breach = await self._watchdog.first_breach(guest.gauges())
        guest.hang_up()
        return breach

    async def steered_before(
        self,
        work: asyncio.Task[object],
        steered: Steered,
        seconds: float | None = None,
    ) -> bool:
        """Wait for the work, and say whether a person, or the clock, came first."""
        steering = asyncio.create_task(self.control.wait_until(steered))
        await asyncio.wait([work, steering], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        steering.cancel()
        return not work.done()

    async def ends_in_time(
        self,
        guest: Guest,
        command: asyncio.Task[int],
        seconds: float | None = None,
        otherwise: signal.Signals = signal.SIGTERM,
    ) -> bool:
        """Wait for the command, and interrupt it if it is late. Raises Stopped."""
        if cut_off := await self.steered_before(command, stopped, seconds):
            await guest.interrupt(command, otherwise)
        if self.control.steering.stop:
            raise Stopped
        return not cut_off

    async def run_scripts(self, guest: Guest, scripts: list[str]) -> str:
        """Run a repo's own commands in turn. Returns the first failure with its last output."""
        for script in scripts:
            if failure := await self._run_script(guest, script):
                return failure
        return ""

    async def _run_script(self, guest: Guest, script: str) -> str:
        tail: deque[str] = deque(maxlen=LOG_LINES)

        def show(line: bytes) -> None:
            if line:
                tail.append(shorten(printable(line.decode(errors="replace")).rstrip(), 400))
                self.hub.say(narration.detail(tail[-1]))

        self.hub.say(narration.command(script))
        output, writer = os.pipe()
        with memory_file() as nothing:
            command = guest.start(["/bin/bash", "-lec", script], [nothing.fileno(), writer, writer])
        os.close(writer)
        reader = asyncio.create_task(read_lines(output, show))
        try:
            in_time = await self.ends_in_time(guest, command, SCRIPT_SECONDS)
        finally:
            await asyncio.wait([reader], timeout=LAST_WORDS_SECONDS)
            reader.cancel()
        if in_time and command.result() == 0:
            return ""
        ending = f"exited with status {command.result()}" if in_time else "took more than an hour"
        verdict = f"`{shorten(' '.join(script.split()), 200)}` {ending}"
        self.hub.say(narration.failure(verdict))
        return "\n".join([verdict, *tail])

    def _status(self) -> Status:
        watch, interactive = self.hub.activity, self._phase == "interactive"
        return Status(
            phase=self._phase,
            activity=watch.judge(self.hub.screen.title) if interactive else "working",
            last_line=self.hub.screen.last_line(),
            thread_id=self.thread_id,
            quiet=not interactive and time.monotonic() - watch.last_output_at > QUIET_SECONDS,
            **{name: getattr(self._watchdog, name) for name in GAUGES},
        )
