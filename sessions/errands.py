"""Running a command beside a session's agent, on whichever machine that is."""

import os
import shutil
from typing import IO

from django.conf import settings

from admin_policy.errors import BadInput, TooLarge, Unavailable
from sessions import lines
from sessions.host import errands
from sessions.host.errands import MB, Errand, Wish
from sessions.models import Machine, Session
from sessions.wire import packets
from sessions.wire.lines import Target

TRANSFER_SECONDS = 60


def require_sandbox(session: Session) -> None:
    if not session.is_sandboxed:
        raise BadInput("that needs the built-in sandbox")
    if not session.is_live:
        raise BadInput(f"session is {session.status}")


def run(
    session: Session,
    argv: list[str],
    *,
    output: IO[bytes],
    source: IO[bytes] | None = None,
    seconds: float = 30,
    limit: int = MB,
) -> Errand:
    """Waits for the command: hold no transaction. The sandbox may alter the file `source`."""
    require_sandbox(session)
    machine, wish = lines.machine_of(session), Wish(argv=argv, seconds=seconds, limit=limit)
    with source or packets.memory_file() as stdin:
        if machine.is_here:
            errand = errands.run(settings.DATA_DIR, session.key, wish, stdin, output)
        else:
            errand = _run_on(machine, session.key, wish, stdin, output)
    output.seek(0)
    return errand


def _run_on(machine: Machine, key: str, wish: Wish, stdin: IO[bytes], output: IO[bytes]) -> Errand:
    wish.size = stdin.seek(0, os.SEEK_END)
    stdin.seek(0)
    try:
        with lines.open_blocking(machine, Target(kind="errand", name=key)) as line:
            line.settimeout(wish.seconds + TRANSFER_SECONDS)
            with line.makefile("rwb") as stream:
                stream.write(wish.model_dump_json().encode() + b"\n")
                shutil.copyfileobj(stdin, stream)
                stream.flush()
                errand = Errand.model_validate_json(stream.readline())
                shutil.copyfileobj(stream, output)
    except (OSError, ValueError) as error:
        raise lines.Unreachable(machine) from error
    if errand.refused:
        raise (TooLarge if errand.refused == TooLarge.status else Unavailable)(errand.complaint)
    if output.tell() != errand.size:
        raise lines.Unreachable(machine)
    return errand
