"""Signing this machine in and out, and the first run."""

import platform
import signal
from contextlib import suppress
from typing import Annotated

import typer

from crabfleet.cli import repos, status
from crabfleet.cli.calls import Call
from crabfleet.cli.parsing import Commands
from crabfleet.client.endpoints import NO_SERVER, Endpoint, Logins, clean_url
from crabfleet.client.errors import Failure, Misuse, NotAllowed

DEVICE_FLOW = "/api/native/v1/auth"
PROVIDERS = ("openai", "anthropic", "google")

commands = Commands()

Server = Annotated[str | None, typer.Argument(metavar="URL", help="The server's address.")]


@commands.command()
async def login(call: Call, url: Server = None) -> None:
    """Sign in to a server. You approve this machine in the browser."""
    choices = call.obj.choices
    if url := clean_url(url) if url else choices.url:
        await _sign_in(call, url)
    elif choices.gateway:
        from crabfleet.cli.over_ssh import link_command

        command = link_command(choices.gateway)
        call.show({"ssh": command}, {"ssh": command})
    elif server := choices.server():
        if server.socket:
            call.console.warn("This is the server's own machine, so there is no need to sign in.")
            await status.whoami(call)
        else:
            await _sign_in(call, server.url)
    else:
        raise Misuse(NO_SERVER)


async def _sign_in(call: Call, url: str) -> None:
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


@commands.command()
async def setup(call: Call) -> int:
    """Get ready for a first card: a server, a model key and a repo."""
    from crabfleet.client.checkout import Checkout

    choices, console, asks = call.obj.choices, call.console, call.is_interactive
    try:
        choices.endpoint()
    except NotAllowed as refusal:
        if not asks:
            raise Failure(str(refusal)) from refusal
        console.say("To run the server here, start `crabfleet up` in another terminal first.")
        await _sign_in(call, choices.url or clean_url(_ask("Or, the address of a server")))
    client = call.client
    checks = await status.examine(call)
    if asks and any(check["name"] == "keys" and not check["ok"] for check in checks):
        await _save_key(call)
        checks = await status.examine(call)
    if all(check["ok"] for check in checks if check["name"] in ("api", "auth")):
        checkout = Checkout.around()
        is_new = checkout and not await client.repo_at(checkout.addresses)
        if asks and checkout and is_new and _agrees(f"Let agents work on {checkout.root}?"):
            await repos.add(call)
        names = await client.repos()
        fix = "Run `crabfleet repo add` in a checkout, or give it a repo's name or URL."
        detail = ", ".join(names) or "none is enabled"
        checks.append({"name": "repos", "ok": bool(names), "detail": detail, "fix": fix})
    is_ready = all(check["ok"] for check in checks)
    if not call.shown_as_json({"ok": is_ready, "checks": checks}):
        status.show_checks(call, checks)
        if is_ready:
            console.say('\nReady. Try: crabfleet card new --wait "Fix a typo in the README"')
    return int(not is_ready)


async def _save_key(call: Call) -> None:
    call.console.say("Agents need a model key. The server encrypts it, and no sandbox sees it.")
    provider = ""
    while provider not in PROVIDERS:
        provider = _ask(f"Provider ({', '.join(PROVIDERS)})", PROVIDERS[0]).lower()
    if key := _ask("Key (hidden; leave it empty to skip)", "", hidden=True):
        await call.client.change("PUT", f"/keys/{provider}", key=key)


def _agrees(question: str) -> bool:
    return _ask(f"{question} (y/n)", "y").lower() in ("y", "yes")


def _ask(question: str, default: str | None = None, *, hidden: bool = False) -> str:
    # The event loop's own handler would let Ctrl-C wait until the question was answered.
    handler = signal.signal(signal.SIGINT, _abort)
    try:
        answer = typer.prompt(question, default, hide_input=hidden, show_default=bool(default))
    finally:
        signal.signal(signal.SIGINT, handler)
    return str(answer).strip()


def _abort(*signalled: object) -> None:
    raise typer.Abort
