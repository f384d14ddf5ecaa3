"""The first process in a sandbox. It starts what its keeper asks for, and reports each exit.

As process 1 it cannot be killed from inside, and when it leaves the kernel ends the rest.
"""

import json
import os
import resource
import select
import signal
import socket
import sys
import termios
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_PACKET = 256 * 1024
ACTIVITY_PIPE = "/dev/crabfleet-activity"


class Guest:
    def __init__(self, keeper: socket.socket, gateway_port: int) -> None:
        self.keeper = keeper
        self.command: int | None = None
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
        while True:
            ready, _, _ = select.select([self.keeper.fileno(), child_exited], [], [])
            if child_exited in ready:
                os.read(child_exited, 4096)
                self.reap(os.WNOHANG)
            if self.keeper.fileno() in ready:
                packet, files, _, _ = socket.recv_fds(self.keeper, MAX_PACKET, 3)
                if not packet:
                    return
                self.obey(json.loads(packet), files)

    def obey(self, request: dict[str, Any], files: list[int]) -> None:
        if "signal" in request:
            with suppress(ProcessLookupError):
                os.kill(-1, request["signal"])
            return
        # One command at a time: whatever the last one left behind goes first.
        with suppress(ProcessLookupError):
            os.kill(-1, signal.SIGKILL)
        self.reap(0)
        self.spawn(request["argv"], request["environment"], files)

    def spawn(self, argv: list[str], environment: dict[str, str], files: list[int]) -> None:
        actions: list[tuple[Any, ...]] = []
        for number, file in enumerate(files):
            os.set_inheritable(file, False)
            actions.append((os.POSIX_SPAWN_DUP2, file, number))
        if not files:
            termios.tcsetattr(self.terminal, termios.TCSANOW, self.terminal_modes)
            termios.tcflush(self.terminal, termios.TCIFLUSH)
            # Opened by name after setsid, it becomes the controlling terminal.
            actions.append((os.POSIX_SPAWN_OPEN, 0, os.ttyname(self.terminal), os.O_RDWR, 0))
            actions += [(os.POSIX_SPAWN_DUP2, 0, 1), (os.POSIX_SPAWN_DUP2, 0, 2)]
        self.command = os.posix_spawn(
            argv[0],
            argv,
            environment,
            file_actions=actions,
            setsid=True,
            setsigdef=signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP},
        )
        for file in files:
            os.close(file)

    def reap(self, options: int) -> None:
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, options))[0]:
                if child[0] == self.command:
                    self.command = None
                    status = os.waitstatus_to_exitcode(child[1])
                    self.keeper.send(json.dumps({"exited": status}).encode())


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


if __name__ == "__main__":
    confine(int(sys.argv[2]))
    connection = socket.socket(fileno=os.dup(0))
    Guest(connection, int(sys.argv[1])).serve()
