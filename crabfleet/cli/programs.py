"""The commands that run a program of their own."""

import signal
import socket
import sys
from dataclasses import replace
from typing import Annotated, Any

import typer

from crabfleet.cli.calls import Call
from crabfleet.cli.options import text_option
from crabfleet.cli.parsing import Commands
from crabfleet.client.endpoints import Endpoint, variable
from crabfleet.client.errors import Failure, Misuse, NoCredential, NotAllowed
from crabfleet.ssh import addresses
from relays.connect.main import share

commands = Commands()


@commands.command()
def mcp(call: Call) -> None:
    """Offer cards and sessions to an assistant, as MCP tools."""
    try:
        client = call.client
    except NoCredential as lack:  # An SSH gateway cannot stand in, as it does for other commands.
        raise NotAllowed(str(lack)) from lack
    from crabfleet.mcp.server import build

    # The SDK reads its input on a thread that cannot be cancelled, and there is nothing to save.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    build(client).run()


def _original(name: str, help: str, metavar: str | None = None, **settings: Any) -> Any:
    """The original gateway's flags have one dash."""
    return typer.Option(f"--{name}", f"-{name}", help=help, metavar=metavar, **settings)


@commands.command()
async def ssh_gateway(
    call: Call,
    addr: Annotated[
        str, _original("addr", "Where to listen.", "HOST:PORT", envvar=addresses.VARIABLE)
    ] = addresses.DEFAULT,
    host_key: Annotated[
        str,
        _original("host-key", "Made if it is missing.", "FILE", envvar="CRABFLEET_SSH_HOST_KEY"),
    ] = "",
    ephemeral: Annotated[
        bool, _original("ephemeral-host-key", "Use a host key that is not kept.")
    ] = False,
    api_url: Annotated[str, typer.Option("-api", hidden=True)] = "",
    gateway_token: Annotated[str, typer.Option("-token", hidden=True)] = "",
    listener_fd: Annotated[int | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the SSH gateway alone. `up` starts one by itself."""
    try:
        from crabfleet.ssh import server
    except ModuleNotFoundError as error:
        raise Failure(f"The gateway needs {error.name}. Install it beside Crabfleet.") from error

    choices = replace(call.obj.choices, api=api_url or call.obj.choices.api)
    token = gateway_token or choices.token or variable("CRABFLEET_SSH_GATEWAY_TOKEN")
    if token and choices.url:
        endpoint = Endpoint(choices.url, token)
    elif not choices.api and (local := Endpoint.local(choices.data)):
        endpoint = replace(local, token=token or choices.data.secret("ssh-gateway-token"))
    else:
        raise Misuse("Give the server and its CRABFLEET_SSH_GATEWAY_TOKEN, with --api and --token.")
    key = server.new_host_key() if ephemeral else server.kept_host_key(host_key, choices.data)
    with socket.socket(fileno=listener_fd) if listener_fd else addresses.listen(addr) as listener:
        call.console.say(f"host key: {key.get_fingerprint()}")
        call.console.say(f"link a key: {addresses.link_command(listener)}")
        await server.serve(listener, endpoint, key)


@commands.command(context_settings={"allow_interspersed_args": False})
async def actions_run(
    call: Call,
    command: Annotated[list[str], typer.Argument(metavar="COMMAND")],
    work_key: Annotated[
        str | None, text_option("The same key resumes its session. [default: a new one]", "KEY")
    ] = None,
    work_kind: Annotated[str, typer.Option(metavar="LABEL")] = "actions_job",
    repo: Annotated[str | None, text_option("[default: the job's]", "OWNER/NAME")] = None,
    owner: Annotated[str | None, text_option("[default: who started the job]", "LOGIN")] = None,
    branch: Annotated[str | None, text_option("[default: the job's]", "NAME")] = None,
    source_url: Annotated[str | None, text_option("The issue or pull request.", "URL")] = None,
    run_url: Annotated[str | None, text_option("[default: the job's]", "URL")] = None,
    purpose: Annotated[str | None, text_option("What it is for.")] = None,
    summary: Annotated[str | None, text_option("How it stands.")] = None,
) -> int:
    """Run a command in a GitHub Actions job, as a session."""
    if sys.platform == "win32":
        raise Failure("actions-run needs a Linux or macOS runner.")
    from crabfleet.cli.actions import job
    from crabfleet.client.api import given

    url, token = call.obj.choices.url, call.obj.choices.token or variable(job.TOKEN_VARIABLE)
    if not (url and token):
        raise Misuse(f"Set CRABFLEET_API_URL and {job.TOKEN_VARIABLE}.")
    named = {
        "workKey": work_key,
        "workKind": work_kind,
        "repo": repo,
        "owner": owner,
        "branch": branch,
        "sourceUrl": source_url,
        "runUrl": run_url,
        "purpose": purpose,
        "summary": summary,
    }
    return await job.run(call, Endpoint(url, token), job.known_facts() | given(named), command)


commands.command(short_help="Share this machine's desktop.")(share)
