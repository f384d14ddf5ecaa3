"""Running things in a session's sandboxes. Whatever comes back from one is untrusted."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from admin_policy.text import one_line
from sessions.host import podman
from sessions.host.bubblewrap import TEMPORARY
from sessions.host.keeper.gauges import Gauges
from sessions.host.sandbox import Sandbox
from sessions.wire import packets, unix
from sessions.wire.places import CACHE, GATEWAY_PORT, HOME, MIRROR

GIT_TIMEOUT = 600
GRACE_SECONDS = 2


class SandboxError(Exception):
    """Carries a message fit to show to the user."""


class SandboxProcess:
    def __init__(self, command: list[str], stdin: IO[bytes] | int, stdout: IO[bytes] | int) -> None:
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 - read after the process ends
        # Started from the main thread, because --die-with-parent follows the thread.
        self._process = subprocess.Popen(
            command, env={}, stdin=stdin, stdout=stdout, stderr=self._complaints
        )

    async def wait(self, seconds: float) -> bool:
        """Whether it succeeded. Bubblewrap leaves only after everything inside it has."""
        try:
            await asyncio.wait_for(asyncio.to_thread(self._process.wait), seconds)
        except TimeoutError:
            self._complaints.write(f"it took more than {seconds:.0f} seconds".encode())
        finally:
            self._process.kill()
        return self._process.wait() == 0

    def complaint(self) -> str:
        self._complaints.seek(max(0, self._complaints.seek(0, os.SEEK_END) - 500))
        return one_line(self._complaints.read().decode(errors="replace"))


async def workspace_task(
    sandbox: Sandbox, bwrap: Path, task: str, output: IO[bytes] | int, **arguments: object
) -> str:
    """Run a task from sessions/guest/workspace.py. Returns any note of its."""
    job = sandbox.job
    arguments |= {"mirror": MIRROR, "base_branch": job.base_branch, "base_commit": job.base_commit}
    with packets.memory_file(json.dumps(arguments).encode()) as stdin:
        process = SandboxProcess(sandbox.task_command(bwrap, task), stdin, output)
    if not await process.wait(GIT_TIMEOUT):
        raise SandboxError(process.complaint() or "git failed")
    return process.complaint()


class Guest:
    """A running sandbox, driven through sessions/guest/init.py."""

    terminal: int
    gateway: int
    hooks: int
    _root: int

    def __init__(self, sandbox: Sandbox, bwrap: Path, *, read_only: bool) -> None:
        self._environment = sandbox.environment()
        self._in_memory = [*TEMPORARY, "/dev", *([HOME, CACHE] if read_only else [])]
        self._in_memory += podman.IN_MEMORY if sandbox.image else []
        self._connection, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with theirs:
            arguments = str(GATEWAY_PORT), str(sandbox.job.processes)
            command = sandbox.guest_command(bwrap, *arguments, read_only=read_only)
            self._process = SandboxProcess(command, theirs.fileno(), subprocess.DEVNULL)
        self._connection.setblocking(False)

    async def __aenter__(self) -> Self:
        try:
            _, files = await packets.receive(self._connection)
        except EOFError:
            await self._process.wait(GRACE_SECONDS)
            raise SandboxError(f"The sandbox did not start: {self._process.complaint()}") from None
        self.terminal, self.gateway, self.hooks, self._root = files
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._connection.close()  # The guest leaves, and the kernel ends all that it started.
        await self._process.wait(GRACE_SECONDS)
        for file in (self.gateway, self.hooks, self._root):
            os.close(file)

    def open_door(self, path: Path) -> None:
        """From now on the guest takes errands there, without this keeper."""
        with unix.listen(path, socket.SOCK_SEQPACKET) as door, suppress(OSError):
            request = {"door": True, "environment": self._environment}
            packets.send(self._connection, request, [door.fileno()])

    def gauges(self) -> Gauges:
        return Gauges(self._root, self._in_memory)

    def hang_up(self) -> None:
        """The guest leaves, and whatever waits for its command gets a SandboxError."""
        self._connection.shutdown(socket.SHUT_RDWR)

    def start(self, argv: list[str], stdio: Sequence[int] = ()) -> asyncio.Task[int]:
        """Run a command, on the terminal unless `stdio` is given. The task gives its status."""
        with suppress(OSError):  # A sandbox that has gone is noticed by the task.
            packets.send(self._connection, {"argv": argv, "environment": self._environment}, stdio)
        return asyncio.create_task(self._exit_status())

    async def interrupt(self, command: asyncio.Task[int], first: signal.Signals) -> None:
        """End the command and all that it started: politely at first, then not."""
        for number in (first, signal.SIGKILL):
            with suppress(OSError):
                packets.send(self._connection, {"signal": number})
            await asyncio.wait([command], timeout=GRACE_SECONDS)
        if not command.done():
            command.cancel()
            await asyncio.wait([command])
            raise SandboxError("The sandbox stopped answering.")

    async def _exit_status(self) -> int:
        try:
            reply, _ = await packets.receive(self._connection)
            return int(reply["exited"])
        except (EOFError, ValueError, TypeError, LookupError):
            raise SandboxError("The sandbox ended unexpectedly.") from None
