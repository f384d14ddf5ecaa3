import os
import shutil
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO

from crabfleet.crab.errors import Refused
from crabfleet.crab.tools.limits import Capture
from sessions.manifests.replies import ToolResult

INTERPRETERS = {
    ".sh": ["bash"],
    ".bash": ["bash"],
    ".py": ["python3"],
    ".js": ["node"],
    ".mjs": ["node"],
    ".rb": ["ruby"],
    ".pl": ["perl"],
    ".ps1": ["pwsh", "-File"],
}
STAND_INS = {"bash": "sh", "python3": sys.executable, "pwsh": "powershell"}
LINGER_SECONDS = 0.25


def command_for(script: Path) -> list[str]:
    """By its #! line, else by its suffix, so that a lost executable bit does no harm."""
    with script.open("rb") as file:
        first_line = file.readline(256)
    if first_line.startswith(b"#!") and sys.platform != "win32":
        return [
            *os.fsdecode(first_line[2:].partition(b"\0")[0]).strip().split(None, 1),
            str(script),
        ]
    if interpreter := INTERPRETERS.get(script.suffix.lower()):
        program, *options = interpreter
        return [shutil.which(program) or STAND_INS.get(program, program), *options, str(script)]
    if os.access(script, os.X_OK):
        return [str(script)]
    raise Refused(f"{script.name} is not executable and has no #! line")


def run(root: Path, path: str, arguments: list[str], seconds: float) -> ToolResult:
    process = subprocess.Popen(
        [*command_for(root / path), *arguments],
        cwd=root,
        # Nobody would see a prompt, so a terminal is not offered. A pipe is.
        stdin=subprocess.DEVNULL if os.isatty(0) else None,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        bufsize=0,
        start_new_session=True,
    )
    assert process.stdout
    assert process.stderr
    stdout, stderr = Drain(process.stdout), Drain(process.stderr)
    try:
        with suppress(subprocess.TimeoutExpired):
            process.wait(seconds)
    finally:
        if timed_out := process.poll() is None:
            _kill_with_children(process)
    code = process.wait()
    return ToolResult(
        exit_code=code if code >= 0 else 128 - code,
        stdout=stdout.finish(),
        stderr=stderr.finish(),
        timed_out=timed_out,
        truncated=stdout.truncated or stderr.truncated,
    )


class Drain(Capture):
    """Reads a pipe to its end, so that the writer never waits."""

    def __init__(self, pipe: IO[bytes]) -> None:
        super().__init__()
        self._reader = threading.Thread(target=self._read, args=[pipe], daemon=True)
        self._reader.start()

    def finish(self) -> str:
        self._reader.join(LINGER_SECONDS)  # A server that the script started keeps the pipe open.
        return self.text

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(65536):
                self.add(chunk)


def _kill_with_children(process: subprocess.Popen[bytes]) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
