"""Running a command for what it prints."""

from sessions.host.keeper.sandboxed import Guest
from sessions.host.keeper.stage import SCRIPT_SECONDS, Stage
from sessions.wire.packets import memory_file

MAX_OUTPUT = 64 * 1024
KEEP_THE_END = f'bash -lec "$1" 2> /dev/null | tail -c {MAX_OUTPUT}'


async def output_of(stage: Stage, guest: Guest, script: str) -> str:
    """The end of its standard output, or nothing if it failed. Raises Stopped."""
    with memory_file() as nothing, memory_file() as output:
        files = [nothing.fileno(), output.fileno(), nothing.fileno()]
        argv = ["/bin/bash", "-o", "pipefail", "-ec", KEEP_THE_END]
        command = guest.start([*argv, "bash", script], files)
        in_time = await stage.ends_in_time(guest, command, SCRIPT_SECONDS)
        output.seek(0)
        printed = output.read(MAX_OUTPUT).decode(errors="replace")
    return printed if in_time and command.result() == 0 else ""
