"""Running a command through the SSH gateway, with the system's own `ssh`."""

import os
import re
import shlex
import shutil
import subprocess
import sys

from crabfleet.cli.calls import Invocation
from crabfleet.cli.parsing import REMOTE_FLAGS, common_flags
from crabfleet.client.checkout import Checkout
from crabfleet.client.errors import Failure, Misuse, NoCredential


def destination(host: str, user: str = "") -> list[str]:
    """The arguments for `ssh`, given `host` or `host:port`."""
    parts = re.fullmatch(r"(\w[\w.@-]*|\[[\w:]+\])(?::(\d+))?", host)
    if not parts:
        raise Misuse(f"“{host}” is not an SSH host, such as fleet.example:2222.")
    name, port = parts[1].strip("[]"), parts[2]
    return [*(["-p", port] if port else []), f"{user}@{name.rpartition('@')[2]}" if user else name]


def link_command(host: str) -> str:
    return shlex.join(["ssh", *destination(host, "link")])


def run(words: list[str], invocation: Invocation) -> int:
    if invocation.json or invocation.no_input:
        raise NoCredential("--json and --no-input need a token. Run `crabfleet login URL`.")
    if not (ssh := shutil.which("ssh")):
        raise Failure("ssh is not installed. Install OpenSSH, or run `crabfleet login URL`.")
    console = invocation.console
    terminal = ["-t", "-o", "LogLevel=ERROR"] * (
        console.input_is_terminal and console.output_is_terminal
    )
    host = destination(invocation.choices.gateway)
    if "new" in words and (checkout := Checkout.around()):
        words = ["--checkout", "\n".join(checkout.addresses), *words]
    command = [ssh, *terminal, *host, "--", shlex.join(_for_the_gateway(words))]
    if sys.platform != "win32":
        os.execv(ssh, command)  # A signal must reach `ssh`, which is what makes the terminal raw.
    return subprocess.call(command)


def _for_the_gateway(words: list[str]) -> list[str]:
    """Less the flags that choose a server."""
    local = {flag.opts[0] for flag in common_flags() if flag.name not in REMOTE_FLAGS}
    kept, rest = [], iter(words)
    for word in rest:
        if word == "--":
            kept += [word, *rest]
        elif word in local:
            next(rest, None)
        elif word.partition("=")[0] not in local:
            kept.append(word)
    return kept
