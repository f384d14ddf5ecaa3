"""`crab`, the repo shell. Imports wait until they are needed, so that it starts quickly."""

import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn, TextIO

from admin_policy.text import one_line, printable
from crabfleet.crab import arguments
from crabfleet.crab.errors import Refused

INTERRUPTED = 130


def main() -> NoReturn:
    # Unwinding stops a running tool, which the default action would leave behind.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    as_json, words = arguments.take_json_flag(sys.argv[1:])
    try:
        reply = _run(**arguments.parse(words))
        code = getattr(reply, "exit_code", 0)
    except (Refused, OSError) as error:
        from sessions.manifests.replies import Failure

        reply = Failure(one_line(str(error), 2000))
        code = error.exit_code if isinstance(error, Refused) else 1
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    stdout, stderr = _as_json(reply) if as_json else _as_text(reply)
    _write(sys.stdout, stdout)
    _write(sys.stderr, stderr)
    sys.exit(code)


def _run(command: str, **options: Any) -> Any:
    from crabfleet.crab import commands, heartbeat
    from crabfleet.crab.home import Home

    home = Home()
    try:
        if command == "tool":
            from crabfleet.crab.tools.run import run_tool

            return run_tool(home, **options)
        if command == "completions":
            from crabfleet.crab.completions import completions

            return completions(home, **options)
        return getattr(commands, "list_repos" if command == "list" else command)(home, **options)
    finally:
        if command != "status":  # That one has done it, to report the process.
            with suppress(Refused, OSError):
                heartbeat.keep_alive(home)


def _as_json(reply: Any) -> tuple[str, str]:
    import json

    return json.dumps(reply, default=vars) + "\n", ""


def _as_text(reply: Any) -> tuple[str, str]:
    from crabfleet.crab import display
    from sessions.manifests.replies import Completions, Failure, ToolResult

    match reply:
        case ToolResult():
            return reply.stdout, reply.stderr
        case Completions():
            return reply.script, ""
        case Failure():
            return "", f"crab: {reply.error}\n"
    return (
        "".join(f"{line}\n" for line in display.lines(reply)),
        "".join(f"{line}\n" for line in display.warnings(reply)),
    )


def _write(stream: TextIO, text: str) -> None:
    try:
        stream.write(printable(text).encode(stream.encoding, "replace").decode(stream.encoding))
        stream.flush()
    except BrokenPipeError:  # As in `crab list | head -1`. Python would flush again on leaving.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
