"""Which commands are offered where."""

import typer
from typer._click import Command

from crabfleet.cli import cards, repos, sessions, status
from crabfleet.cli.parsing import Commands

PURPOSE = "Mission control for coding agents."


def _with_client_commands(root: Commands) -> Commands:
    root.add_typer(sessions.commands)
    root.add_typer(status.commands)
    root.add_typer(cards.commands, name="card")
    root.add_typer(repos.commands, name="repo")
    return root


def remote_tree() -> Command:
    """For the SSH gateway: nothing here may touch the machine that it runs on."""
    return typer.main.get_command(_with_client_commands(Commands(PURPOSE)))


def local_tree() -> Command:
    from crabfleet.cli import account, first_run, programs, server

    root = _with_client_commands(Commands(PURPOSE, completes=True))
    for module in (account, first_run, server, programs):
        root.add_typer(module.commands)
    return typer.main.get_command(root)
