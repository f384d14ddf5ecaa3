"""Commands on a data directory that need no running server."""

import os
import secrets
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator
from urllib.parse import quote

from admin_policy.datadir import BOOTSTRAP_VARIABLE, DataDir
from crabfleet import environment
from crabfleet.platforms import CannotRun
from crabfleet.processes import python
from sessions.agents import AGENTS
from sessions.host.paths import HostFiles

NPM_HOST = "registry.npmjs.org"


def create(data: DataDir) -> DataDir:
    try:
        return data.create()
    except OSError as error:
        raise CannotRun(f"Cannot use {data.root} for data: {error.strerror}.") from error


def install_agents(data: DataDir, names: list[str]) -> Iterator[str]:
    from sessions.agents.installing import CannotInstall, install  # Slow to import.

    try:
        mirror = environment.urls_by_host("CRABFLEET_REGISTRY_MIRRORS").get(NPM_HOST)
        registry = mirror or environment.url("NPM_CONFIG_REGISTRY", f"https://{NPM_HOST}")
        for name in map(str.lower, names):
            if name not in AGENTS:
                raise CannotRun(f"There is no agent “{name}”. Choose from {', '.join(AGENTS)}.")
            label, package = AGENTS[name].label, AGENTS[name].package
            if package:
                install(package, HostFiles(create(data)).agents, registry)
            yield (
                f"{label} {package.version} is installed."
                if package
                else f"{label} comes with Crabfleet."
            )
    except (CannotInstall, environment.BadSetting) as error:
        raise CannotRun(error) from error


def require_first_run(data: DataDir) -> None:
    if not (data.root / "run" / "url").exists():
        raise CannotRun(f"Crabfleet has never run on {data.root}. Start it with `crabfleet up`.")


def sign_in_link(data: DataDir, *, rotate: bool = False) -> str:
    require_first_run(data)
    if rotate:
        if os.environ.get(BOOTSTRAP_VARIABLE, "").strip():
            raise CannotRun(f"{BOOTSTRAP_VARIABLE} fixes the token. Change or unset it instead.")
        data.replace_secret("bootstrap-token", secrets.token_urlsafe(32))
    origin = data.run_file("url").read_text()
    # After the "#", the token reaches no server's log and no Referer header.
    return f"{origin}/login#token={quote(data.secret('bootstrap-token'), safe='')}"


def manage(data: DataDir, *arguments: str) -> str:
    """Run one of Django's commands, and return what it prints."""
    command, variables = python(data, "django", *arguments)
    done = subprocess.run(command, env=variables, cwd="/", capture_output=True, text=True)
    if done.returncode:
        kind, _, cause = done.stderr.strip().rpartition("\n")[2].partition(": ")
        if kind.endswith(("BadSetting", "CommandError")):
            raise CannotRun(cause)
        raise CannotRun(done.stderr)
    return done.stdout


def command_for(data: DataDir, name: str) -> str:
    """A command that works as printed, even where `crabfleet` is not on the PATH."""
    program = "crabfleet" if shutil.which("crabfleet") else os.path.relpath(sys.argv[0])
    where = [] if data == DataDir.locate() else ["--data-dir", str(data.root)]
    return shlex.join([program, name, *where])
