"""Signing this machine in and out."""

import platform
from contextlib import suppress
from typing import Annotated

import typer

from crabfleet.cli import status
from crabfleet.cli.calls import Call
from crabfleet.cli.parsing import Commands
from crabfleet.client.endpoints import NO_SERVER, Endpoint, clean_url
from crabfleet.client.errors import Failure, Misuse, NotAllowed
from crabfleet.client.logins import Logins

DEVICE_FLOW = "/api/native/v1/auth"

commands = Commands()

Server = Annotated[str | None, typer.Argument(metavar="URL", help="The server's address.")]


@commands.command()
async def login(call: Call, url: Server = None) -> None:
    """Sign in to a server. You approve this machine in the browser."""
    choices = call.obj.choices
    if url := clean_url(url) if url else choices.url:
        await sign_in(call, url)
    elif choices.gateway:
        from crabfleet.cli.over_ssh import link_command

        command = link_command(choices.gateway)
        call.show({"ssh": command}, {"ssh": command})
    elif server := choices.server():
        if server.socket:
            call.console.warn("This is the server's own machine, so there is no need to sign in.")
            await status.whoami(call)
        else:
            await sign_in(call, server.url)
    else:
        raise Misuse(NO_SERVER)


async def sign_in(call: Call, url: str) -> None:
    import asyncio

    logins, client = Logins.load(), call.connect(Endpoint(url))
    request = {"clientName": f"crabfleet on {platform.node()}"[:80], "scope": "fleet:write"}
    device = await client.call("POST", f"{DEVICE_FLOW}/device", request)
    call.console.warn(f"Approve this machine at {device['verificationUri']}")
    if call.is_interactive:
        call.browse(device["verificationUri"])
    while True:
        await asyncio.sleep(device["intervalSeconds"])
        code = {"deviceCode": device["deviceCode"]}
        response = await client.send("POST", f"{DEVICE_FLOW}/token", code)
        if response.status_code == 401:
            raise NotAllowed("The link expired before it was approved. Sign in again.")
        if response.status_code != 202 and "Retry-After" not in response.headers:
            break
    granted, earlier = client.read(response), logins.tokens.get(url)
    Logins.load().store(url, granted["accessToken"])
    if earlier:
        with suppress(Failure):
            await _revoke(call, url, earlier)
    user = granted["user"]
    facts = {"login": status.name_of(user), "role": user["role"], "server": url}
    call.show({"user": user, "server": url}, facts)


@commands.command()
async def logout(call: Call, url: Server = None) -> None:
    """Sign out, and revoke this machine's token."""
    logins = Logins.load()
    url = clean_url(url) if url else call.obj.choices.url or logins.latest
    if not (token := logins.tokens.get(url)):
        raise Failure(f"You are not signed in to {url or 'any server'}.")
    logins.store(url, None)
    try:
        await _revoke(call, url, token)
    except Failure as failure:
        raise type(failure)(
            f"{failure} The token is gone from this machine; revoke it in Settings too."
        ) from failure
    call.show({"signedOut": url}, {"signed out": url})


async def _revoke(call: Call, url: str, token: str) -> None:
    with suppress(NotAllowed):  # It has already stopped working.
        await call.connect(Endpoint(url, token)).call("DELETE", f"{DEVICE_FLOW}/token")
