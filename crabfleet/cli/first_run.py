"""`crabfleet setup`, which asks for whatever a first card lacks."""

import signal

import typer

from crabfleet.cli import account, repos, status
from crabfleet.cli.calls import Call
from crabfleet.cli.parsing import Commands
from crabfleet.client.endpoints import clean_url
from crabfleet.client.errors import Failure, NotAllowed

PROVIDERS = ("openai", "anthropic", "google")

commands = Commands()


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
        await account.sign_in(call, choices.url or clean_url(_ask("Or, the address of a server")))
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
