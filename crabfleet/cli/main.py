from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from admin_policy.datadir import DataDir
from crabfleet import supervisor

app = typer.Typer(
    help="Mission control for coding agents.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # They would print local variables, secrets among them.
)

DataDirOption = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="Where Crabfleet keeps everything. "
        "[default: $CRABFLEET_DATA_DIR, or ~/.local/share/crabfleet]",
    ),
]


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except supervisor.CannotRun as error:
        typer.echo(error, err=True)
        raise typer.Exit(1) from error


@app.command()
def up(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 picks a free one.")] = 8400,
    data_dir: DataDirOption = None,
) -> None:
    """Start the server and print a sign-in link. Ctrl-C leaves live sessions running."""
    with explained():
        supervisor.up(DataDir.locate(data_dir), port)


@app.command()
def down(data_dir: DataDirOption = None) -> None:
    """Stop everything, sessions included, saving their work."""
    with explained():
        supervisor.down(DataDir.locate(data_dir))


@app.command()
def link(
    rotate: Annotated[
        bool, typer.Option("--rotate", help="Make a new token, and end the old one's sign-ins.")
    ] = False,
    data_dir: DataDirOption = None,
) -> None:
    """Print the sign-in link."""
    with explained():
        typer.echo(supervisor.sign_in_link(DataDir.locate(data_dir), rotate=rotate))


@app.command()
def allow(
    entries: Annotated[list[str], typer.Argument(help="@login, @org/team, or an email address.")],
    role: Annotated[str, typer.Option(help="viewer, maintainer or owner.")] = "maintainer",
    data_dir: DataDirOption = None,
) -> None:
    """Add people to the allowlist, from the server itself."""
    data = DataDir.locate(data_dir)
    with explained():
        supervisor.require_first_run(data)
        typer.echo(supervisor.manage(data, "allow", f"--role={role}", "--", *entries), nl=False)


agents_app = typer.Typer(help="The coding agents that sandboxes have.", no_args_is_help=True)
app.add_typer(agents_app, name="agents")


@agents_app.command("install")
def install_agents(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="claude, pi or gemini.")],
    data_dir: DataDirOption = None,
) -> None:
    """Fetch an agent's pinned version. Sandboxes have it at once."""
    with explained():
        for line in supervisor.install_agents(DataDir.locate(data_dir), names):
            typer.echo(line)


def main() -> None:
    app()
