"""The command line. It imports the heavy libraries only once it has something to share."""

import logging
import socket
import sys
from pathlib import Path
from typing import Annotated, NoReturn

import typer

from relays.connect.errors import CannotShare
from relays.connect.options import MOST_DISPLAYS, QUIC_PORT, TCP_PORT, Options

LAST_PORT = 65536 - MOST_DISPLAYS
LONGEST_NAME = 90  # Bytes. The server takes 100, and further displays add their number.


def share(
    server: Annotated[
        str | None, typer.Option(metavar="URL", help="A Crabfleet server to publish to.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Shown to viewers. [default: the host name]")
    ] = None,
    bind: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen: an IP address, or `tailscale`.")
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option(
            min=0, max=LAST_PORT, metavar="N", help="The first display's. 0 picks a free one."
        ),
    ] = TCP_PORT,
    quic_port: Annotated[
        int,
        typer.Option(
            min=0, max=LAST_PORT, metavar="N", help="The same, for QUIC and WebTransport."
        ),
    ] = QUIC_PORT,
    display: Annotated[
        list[int] | None,
        typer.Option(
            min=1, metavar="N", help="Which to share; repeat it for up to four. [default: 1]"
        ),
    ] = None,
    view_only: Annotated[
        bool, typer.Option("--view-only", help="Start with viewers unable to act.")
    ] = False,
    audio: Annotated[bool, typer.Option("--audio", help="Start with sound shared.")] = False,
    folder: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, resolve_path=True, help="A folder to share."),
    ] = None,
    uploads: Annotated[bool, typer.Option(help="Whether viewers may add to the folder.")] = True,
    test_screen: Annotated[
        bool, typer.Option("--test-screen", help="Share a test card instead of this machine.")
    ] = False,
) -> None:
    """Share this machine's desktop with VNC viewers and your fleet page."""
    displays = sorted(set(display or [1]))
    if len(displays) > MOST_DISPLAYS:
        _fail(f"At most {MOST_DISPLAYS} displays can be shared.")
    name = " ".join((name or socket.gethostname().partition(".")[0]).split())
    if not name or not name.isprintable() or len(name.encode()) > LONGEST_NAME:
        _fail(f"--name must be printable text of 1 to {LONGEST_NAME} bytes.")
    options = Options(
        server=server,
        name=name,
        bind=bind.strip().lower(),
        port=port,
        quic_port=quic_port,
        displays=displays,
        view_only=view_only,
        audio=audio,
        folder=folder,
        uploads=uploads,
        test_screen=test_screen,
    )
    logging.basicConfig(stream=sys.stdout, format="%(message)s", level=logging.ERROR)
    logging.getLogger("relays.connect").setLevel(logging.INFO)
    try:
        import asyncio

        from relays.connect.running import run

        asyncio.run(run(options))
    except ModuleNotFoundError as error:
        _fail(f"Sharing needs {error.name}. In a clone of Crabfleet, run: pip install '.[share]'")
    except CannotShare as error:
        _fail(str(error))


def _fail(message: str) -> NoReturn:
    typer.echo(message, err=True)
    raise typer.Exit(1)


def main() -> None:
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.command()(share)
    app()
