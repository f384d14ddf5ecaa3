"""The commands for repos."""

from pathlib import Path
from typing import Annotated

import typer

from crabfleet.cli import listings
from crabfleet.cli.calls import Call
from crabfleet.cli.options import text_option
from crabfleet.cli.parsing import Commands
from crabfleet.client.errors import Misuse

MAX_TOKEN = 4096

commands = Commands("The repos that agents may work on.")


@commands.command()
async def add(
    call: Call,
    repo: Annotated[
        str, typer.Argument(metavar="REPO", help="OWNER/NAME, a git URL or a path.")
    ] = ".",
    clone_url: Annotated[
        str | None, text_option("Where it is, if REPO is only its name.", "URL")
    ] = None,
    token_stdin: Annotated[
        bool, typer.Option("--token-stdin", help="Read a token for it from standard input.")
    ] = False,
) -> None:
    """Enable a repo: by default, this checkout."""
    address = _address(call, repo.strip())
    clone_url = clone_url and _address(call, clone_url.strip())
    token = await call.text_from(["-"], "token", MAX_TOKEN) if token_stdin else ""
    await call.client.post("/admin/repos", repo=address, cloneUrl=clone_url, token=token.strip())
    name = (not clone_url and await call.client.repo_at([address])) or address
    call.show({"repo": name}, {"repo": name})


@commands.command("ls", hidden=True)
@commands.command("list")
async def list_repos(call: Call) -> None:
    """List the enabled repos, the preferred one first."""
    if not call.shown_as_json({"repos": (names := await call.client.repos())}):
        rows = [[name] for name in names or ["No repos. Enable one with `repo add`."]]
        listings.table(call.console, rows)


@commands.command()
async def remove(call: Call, repo: Annotated[str, typer.Argument(metavar="OWNER/NAME")]) -> None:
    """Disable a repo. Its cards and their history are kept."""
    await call.client.remove_repo(repo)
    call.show({"removed": repo}, {"removed": repo})


def _address(call: Call, text: str) -> str:
    """A path here is one that only this machine's server can use. Others get its remote."""
    from crabfleet.client.checkout import Checkout

    if not call.console.is_local:
        if text.startswith("."):
            raise Misuse("Name the repo: OWNER/NAME, a git URL, or a full path on the server.")
        return text
    folder = Path(text).expanduser()
    is_here = call.client.endpoint.socket is not None
    if not text.startswith((".", "~")) and not (folder / ".git").exists():
        return text
    if not (checkout := Checkout.around(str(folder))):
        raise Misuse(f"{folder.resolve()} is not a git checkout. Name a repo, or its URL.")
    if not (is_here or checkout.remotes):
        raise Misuse(f"{checkout.root} has no remote that the server could clone.")
    return checkout.root if is_here else checkout.remotes[0]
