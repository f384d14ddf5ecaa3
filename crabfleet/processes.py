"""The server's processes: starting them, keeping them alive, and stopping them."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path

from admin_policy.datadir import BOOTSTRAP_VARIABLE, DATA_DIR_VARIABLE, DataDir
from sessions.wire import logs, unix

PR_SET_PDEATHSIG = 1
STEADY_SECONDS = 10
MAX_RESTART_DELAY = 15
STOP_SECONDS = 10


def python(data: DataDir, *arguments: str) -> tuple[list[str], dict[str, str]]:
    """The command and environment for running one of our modules on this data directory."""
    environment = {
        **os.environ,
        DATA_DIR_VARIABLE: str(data.root),
        "DJANGO_SETTINGS_MODULE": "crabfleet.settings",
    }
    environment.pop(BOOTSTRAP_VARIABLE, None)  # `up` has stored it, so that it can be rotated.
    if host_key := environment.get("CRABFLEET_SSH_HOST_KEY"):  # Children start in "/".
        environment["CRABFLEET_SSH_HOST_KEY"] = str(Path(host_key).absolute())
    # -P: a folder named like one of our packages, in the current directory, must not be imported.
    return [sys.executable, "-P", "-X", "utf8", "-m", *arguments], environment


@dataclass
class Child:
    data: DataDir
    name: str
    arguments: list[str]
    inherits: tuple[int, ...] = ()
    outlives_us: bool = False
    can_wait: bool = False
    """It starts once web is ready, which is then sooner."""
    process: subprocess.Popen[bytes] | None = None
    _started_at: float = field(default=0, init=False)
    _restart_at: float = field(default=0, init=False)
    _delay: float = field(default=0, init=False)

    @property
    def log(self) -> Path:
        return self.data.folder("logs") / f"{self.name}.log"

    def tend(self) -> str:
        """Start it if it is due. Returns news of a death, if there is any."""
        now = time.monotonic()
        if self.process and (status := self.process.poll()) is not None:
            self.process = None
            steady = now - self._started_at > STEADY_SECONDS
            self._delay = 0 if steady else min(self._delay * 2 or 0.25, MAX_RESTART_DELAY)
            self._restart_at = now + self._delay
            hint = "" if logs.goes_to_journal() else f" See {self.log}"
            return f"The {self.name} process ended with status {status}; restarting it.{hint}"
        if self.process is None and now >= self._restart_at:
            self._start()
        return ""

    def _start(self) -> None:
        if self.log.exists() and self.log.stat().st_size > logs.MAX_FILE_BYTES:
            self.log.replace(self.log.with_suffix(".log.1"))
        command, environment = python(self.data, *self.arguments)
        environment[logs.PROCESS_VARIABLE] = self.name
        with nullcontext(sys.stderr) if logs.goes_to_journal() else self.log.open("ab") as log:
            self.process = subprocess.Popen(
                command,
                env=environment,
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=self.inherits,
                start_new_session=True,  # Ctrl-C is for the supervisor to interpret.
                preexec_fn=None if self.outlives_us else _die_with_parent,
            )
        self._started_at = time.monotonic()


def _die_with_parent() -> None:
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def stop_children(children: list[Child]) -> None:
    running = [child.process for child in children if child.process]
    for process in running:
        process.terminate()
    deadline = time.monotonic() + STOP_SECONDS
    for process in running:
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(0, deadline - time.monotonic()))
        process.kill()
        process.wait()


def stop_lock_holder(lock: Path) -> bool:
    """Ask whichever process holds the lock to leave, and wait. Returns whether there was one."""
    deadline = time.monotonic() + 2 * STOP_SECONDS
    asked = None
    while unix.is_locked(lock):
        overdue = time.monotonic() > deadline
        if (holder := unix.lock_holder(lock)) and (holder != asked or overdue):
            asked = holder
            with suppress(ProcessLookupError):
                os.kill(holder, signal.SIGKILL if overdue else signal.SIGTERM)
        time.sleep(0.02)
    return asked is not None
