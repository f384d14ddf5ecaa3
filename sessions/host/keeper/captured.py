"""Running a command for what it prints."""

import signal

from sessions.host.keeper.sandboxed import Guest
from sessions.host.keeper.stage import SCRIPT_SECONDS, Stage, Stopped, stopped
from sessions.wire.packets import memory_file

MAX_OUTPUT = 64 * 1024
KEEP_THE_END = f'bash -lec "$1" 2> /dev/null | tail -c {MAX_OUTPUT}'


async def output_of(stage: Stage, guest: Guest, script: str) -> str:
    """The end of its standard output, or nothing if it failed. Raises Stopped."""
    with memory_file() as nothing, memory_file() as output:
        files = [nothing.fileno(), output.fileno(), nothing.fileno()]
        argv = ["/bin/bash", "-o", "pipefail", "-ec", KEEP_THE_END]
        command = guest.start([*argv, "bash", script], files)
        if cut_off := await stage.steered_before(command, stopped, SCRIPT_SECONDS):
            await guest.interrupt(command, signal.SIGTERM)
        if stage.control.steering.stop:
            raise Stopped
        output.seek(0)
        printed = output.read(MAX_OUTPUT).decode(errors="replace")
    return "" if cut_off or command.result() else printed
