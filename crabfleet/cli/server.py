"""The commands for the server on this machine."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from admin_policy.datadir import ADDRESS_VARIABLE
from crabfleet.cli import sessions
from crabfleet.cli.calls import Call
from crabfleet.cli.parsing import Commands
from crabfleet.cli.running import Work
from crabfleet.platforms import CannotRun, require_linux

ADDRESS = typer.Option(
    envvar=ADDRESS_VARIABLE, metavar="HOST[:PORT]", help="Where other machines reach this one."
)

commands = Commands()
agents = Commands("The coding agents that sandboxes have.")
commands.add_typer(agents, name="agents")


@contextmanager
def _explained(call: Call) -> Iterator[None]:
    """The supervisor is imported inside this: it is slow to load, and needs Linux."""
    try:
        require_linux()
        yield
    except CannotRun as error:
        call.console.warn(str(error))
        raise typer.Exit(1) from error


@commands.command()
def up(
    call: Call,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8400,
    address: Annotated[str, ADDRESS] = "",
) -> None:
    """Start the server and print a sign-in link. Ctrl-C leaves live sessions running."""
    with _explained(call):
        from crabfleet import supervisor

        os.environ[ADDRESS_VARIABLE] = address
        supervisor.up(call.obj.choices.data, port)


@commands.command()
def join(call: Call, address: Annotated[str, ADDRESS]) -> None:
    """Run sandboxes for the fleet whose settings are in the environment."""
    with _explained(call):
        from crabfleet import supervisor

        os.environ[ADDRESS_VARIABLE] = address
        supervisor.join(call.obj.choices.data)


@commands.command()
def down(call: Call) -> None:
    """Stop everything, sessions included, saving their work."""
    with _explained(call):
        from crabfleet import supervisor

        supervisor.down(call.obj.choices.data)


@commands.command()
def link(
    call: Call,
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Make a new token, and end the old one's sign-ins.")
    ] = False,
) -> None:
    """Print the sign-in link."""
    with _explained(call):
        from crabfleet import installation

        call.console.say(installation.sign_in_link(call.obj.choices.data, rotate=rotate))


@commands.command()
def allow(
    call: Call,
    entries: Annotated[list[str], typer.Argument(help="@login, @org/team, or an email address.")],
    role: Annotated[str, typer.Option(help="viewer, maintainer or owner.")] = "maintainer",
) -> None:
    """Add people to the allowlist, from the server itself."""
    data = call.obj.choices.data
    with _explained(call):
        from crabfleet import installation

        installation.require_first_run(data)
        typer.echo(installation.manage(data, "allow", f"--role={role}", "--", *entries), nl=False)


@commands.command()
def backup(
    call: Call,
    target: Annotated[
        Path, typer.Argument(metavar="PATH", help="A new file, or a folder to put one in.")
    ],
) -> None:
    """Copy everything that is stored, secrets included, into one file. Nothing has to stop."""
    with _explained(call):
        from crabfleet.operations import upkeep

        call.console.say(upkeep.back_up(call.obj.choices.data, target))


# It takes the place of the command for checkpoints, which is all that the SSH gateway offers.
@commands.command()
def restore(
    call: Call,
    source: Annotated[str, typer.Argument(metavar="FILE|ID", help="A backup, or a session.")],
    checkpoint: Annotated[str | None, typer.Argument(metavar="[CHECKPOINT]")] = None,
) -> Work | None:
    """Fill an empty data directory from a backup, or take a session back to a checkpoint."""
    if checkpoint is not None:
        return sessions.restore(call, source, checkpoint)
    if re.fullmatch(r"(?i)\s*IS-\d+\s*", source):
        call.fail("Missing argument 'CHECKPOINT'.")
    with _explained(call):
        from crabfleet.operations import upkeep

        call.console.say(upkeep.restore(call.obj.choices.data, Path(source)))
    return None


@commands.command()
def move(call: Call) -> None:
    """Move the database to DATABASE_URL, and the archives to CRABFLEET_STORAGE_URL."""
    with _explained(call):
        from crabfleet.operations import upkeep

        call.console.say(upkeep.move(call.obj.choices.data))


@commands.command()
def rotate_key(call: Call) -> None:
    """Encrypt the stored credentials with a new key. Nothing has to stop."""
    with _explained(call):
        from crabfleet.operations import upkeep

        call.console.say(upkeep.rotate_key(call.obj.choices.data))


@commands.command()
def state(call: Call) -> None:
    """Print the data directory."""
    root = str(call.obj.choices.data.root)
    if not call.shown_as_json({"dataDir": root}):
        call.console.say(root)


@agents.command("install")
def install_agents(
    call: Call,
    names: Annotated[list[str], typer.Argument(metavar="NAME", help="claude, pi or gemini.")],
) -> None:
    """Fetch an agent's pinned version. Sandboxes have it at once."""
    with _explained(call):
        from crabfleet import installation

        for line in installation.install_agents(call.obj.choices.data, names):
            call.console.say(line)
