"""The first process in a sandbox. It starts what its keeper asks for, and reports each exit.

Whoever calls at its door can have an errand run beside that command, or a port or desktop dialled.
As process 1 it cannot be killed from inside, and when it leaves the kernel ends the rest.
"""

import json
import os
import resource
import selectors
import signal
import socket
import sys
import termios
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from . import desktop

MAX_PACKET = 256 * 1024
ACTIVITY_PIPE = "/dev/crabfleet-activity"


class Guest:
    def __init__(self, keeper: socket.socket, gateway_port: int) -> None:
        self.keeper = keeper
        self.command: int | None = None
        self.environment: dict[str, str] = {}
        self.has_door = False
        self.errands: dict[int, socket.socket] = {}
        self.selector = selectors.DefaultSelector()
        # Both are made here and handed out: the terminal then has a name in the sandbox's /dev,
        # and the gateway answers on the sandbox's own loopback with nothing to forward.
        master, self.terminal = os.openpty()
        self.terminal_modes = termios.tcgetattr(self.terminal)
        self.terminal_modes[0] |= 0o40000  # IUTF8, which the termios module does not name.
        os.mkfifo(ACTIVITY_PIPE)
        hooks = os.open(ACTIVITY_PIPE, os.O_RDWR | os.O_NONBLOCK)  # Never reads as ended.
        root = os.open("/", os.O_PATH)  # The keeper measures the sandbox through this.
        with socket.create_server(("127.0.0.1", gateway_port), backlog=1024) as gateway:
            socket.send_fds(keeper, [b"{}"], [master, gateway.fileno(), hooks, root])
        for file in (master, hooks, root):
            os.close(file)

    def serve(self) -> None:
        child_exited, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGINT, signal.SIG_DFL)

        def note_exits() -> None:
            os.read(child_exited, 4096)
            self.reap(os.WNOHANG)

        self.watch(child_exited, note_exits)
        self.watch(self.keeper, self.obey)
        while True:
            for key, _ in self.selector.select():
                key.data()

    def watch(self, file: socket.socket | int, handle: Callable[[], object]) -> None:
        self.selector.register(file, selectors.EVENT_READ, handle)

    def obey(self) -> None:
        request, files = receive(self.keeper)
        if not request:
            sys.exit()
        if "signal" in request:
            with suppress(ProcessLookupError):
                os.kill(-1, request["signal"])
            return
        self.environment = request["environment"]
        if "door" in request:
            door = socket.socket(fileno=files[0])
            self.watch(door, partial(self.admit, door))
            self.has_door = True
            return
        # One command at a time: whatever the last one left behind goes first.
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        self.reap(0)
        if self.has_door:  # Until then nobody could watch.
            with suppress(OSError):
                desktop.connect(self.environment).close()
        self.command = self.spawn(request["argv"], files)

    def admit(self, door: socket.socket) -> None:
        with suppress(OSError):
            caller, _ = door.accept()
            self.watch(caller, partial(self.answer, caller))

    def answer(self, caller: socket.socket) -> None:
        request, files = receive(caller)
        try:
            if "dial" in request:
                with socket.create_connection(("localhost", request["dial"]), 2) as connection:
                    socket.send_fds(caller, [b"{}"], [connection.fileno()])
            elif "desktop" in request:
                with desktop.connect(self.environment) as connection:
                    socket.send_fds(caller, [b"{}"], [connection.fileno()])
            elif request:
                self.errands[self.spawn(request["argv"], files)] = caller
            else:
                self.dismiss(caller)
        except OSError as error:
            tell(caller, error=error.strerror or "timed out")

    def dismiss(self, caller: socket.socket) -> None:
        """An errand ends when its caller stops waiting."""
        self.selector.unregister(caller)
        caller.close()
        for errand in [pid for pid, each in self.errands.items() if each is caller]:
            with suppress(ProcessLookupError):
                os.killpg(errand, signal.SIGTERM)

    def spawn(self, argv: list[str], files: list[int]) -> int:
        actions: list[tuple[Any, ...]] = [
            (os.POSIX_SPAWN_DUP2, file, number) for number, file in enumerate(files)
        ]
        if not files:
            termios.tcsetattr(self.terminal, termios.TCSANOW, self.terminal_modes)
            termios.tcflush(self.terminal, termios.TCIFLUSH)
            # Opened by name after setsid, it becomes the controlling terminal.
            actions.append((os.POSIX_SPAWN_OPEN, 0, os.ttyname(self.terminal), os.O_RDWR, 0))
            actions += [(os.POSIX_SPAWN_DUP2, 0, 1), (os.POSIX_SPAWN_DUP2, 0, 2)]
        try:
            return os.posix_spawn(
                argv[0],
                argv,
                self.environment,
                file_actions=actions,
                setsid=True,
                setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
            )
        finally:
            for file in files:
                os.close(file)

    def reap(self, options: int) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, options))[0]:
                status = os.waitstatus_to_exitcode(child[1])
                if child[0] == self.command:
                    self.command = None
                    tell(self.keeper, exited=status)
                elif child[0] in self.errands:
                    tell(self.errands.pop(child[0]), exited=status)


def receive(connection: socket.socket) -> tuple[dict[str, Any], list[int]]:
    """The request is empty once the other end has gone."""
    with suppress(ConnectionError):
        packet, files, _, _ = socket.recv_fds(connection, MAX_PACKET, 3)
        for file in files:
            os.set_inheritable(file, False)
        return json.loads(packet or b"{}"), files
    return {}, []


def tell(connection: socket.socket, **reply: object) -> None:
    with suppress(OSError):
        connection.send(json.dumps(reply).encode())


def confine(processes: int) -> None:
    """Both hold for all that the guest starts."""
    _, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    # A little above the keeper's limit, so that it sees the excess and can say why it stopped.
    ceiling = processes + processes // 4
    ceiling = ceiling if hard == resource.RLIM_INFINITY else min(ceiling, hard)
    resource.setrlimit(resource.RLIMIT_NPROC, (ceiling, ceiling))
    # If memory runs out between two polls, the kernel picks a sandbox before the server.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def main(keeper: int, gateway_port: str, processes: str) -> None:
    confine(int(processes))
    os.set_inheritable(keeper, False)
    Guest(socket.socket(fileno=keeper), int(gateway_port)).serve()


if __name__ == "__main__":
    main(os.dup(0), *sys.argv[1:])
