"""The commands that say how things stand."""

from typing import Annotated, Any

import typer

from admin_policy.text import one_line
from crabfleet.cli import listings
from crabfleet.cli.calls import LONGEST_LINE, Call
from crabfleet.cli.console import Styled
from crabfleet.cli.parsing import Commands
from crabfleet.client import Json
from crabfleet.client.endpoints import PERSON
from crabfleet.client.errors import Failure

Check = dict[str, Any]

commands = Commands()


@commands.command()
async def inbox(call: Call) -> None:
    """List what needs you now."""
    if not call.shown_as_json(reply := await call.client.get("/inbox")):
        rows = [
            [item["key"], item["kind"], f"{item['title']} - {item['reason']}"]
            for item in reply["items"]
        ]
        listings.table(call.console, rows or [["Nothing needs you."]])


@commands.command()
async def whoami(call: Call) -> None:
    """Show who the server takes you for."""
    is_direct = call.client.endpoint.prefix == PERSON  # Others have only the whole state.
    state = await call.client.get("/session" if is_direct else "/state")
    user, agent = state["user"], state.get("agent")
    facts = {"login": name_of(user), "role": user["role"], "server": call.site}
    call.show({"user": user, "agent": agent}, facts | {"session": agent and agent["sessionId"]})


@commands.command("open")
async def open_app(
    call: Call,
    key: Annotated[
        str | None, typer.Argument(metavar="ID", help="A card or a session to go to.")
    ] = None,
) -> None:
    """Open Crabfleet in the browser."""
    from crabfleet.client.api import full_id

    call.client.require_person()
    key = key and full_id(key, "CY")
    page = f"/app/{'sessions' if key.startswith('IS-') else 'cards'}/{key}" if key else "/app"
    if not call.shown_as_json({"url": (url := call.site + page)}):
        call.console.say(url)
        call.browse(url)


@commands.command()
async def doctor(call: Call) -> int:
    """Try each part of the server, and say how to fix it."""
    checks = await examine(call)
    is_well = all(check["ok"] for check in checks)
    if not call.shown_as_json({"ok": is_well, "checks": checks}):
        show_checks(call, checks)
    return int(not is_well)


async def examine(call: Call) -> list[Check]:
    client, checks = call.client, []
    step, fix = "api", "Check the server's address, and that `crabfleet up` is running there."
    try:
        if not client.is_agent:  # A sandbox reaches the agent routes alone.
            client.require_success(await client.send("GET", "/healthz"))
        checks.append(_passed("api", "ok"))
        step, fix = "auth", "Sign in again, or ask an owner to allow you."
        state = await client.get("/state")
        checks += [
            _passed("auth", "ok"),
            _passed("user", name_of(state["user"])),
            _passed("role", state["user"]["role"]),
            _passed("sessions", str(state["fleet"]["totals"]["sessions"])),
        ]
        step, fix = "server", "Read logs/web.log in the data directory."
        if state["user"]["role"] != "viewer":
            checks += (await client.get("/doctor"))["checks"]
    except Failure as failure:
        checks.append({"name": step, "ok": False, "detail": str(failure), "fix": fix})
    return checks


def show_checks(call: Call, checks: list[Check]) -> None:
    for check in checks:
        name, detail, fix = (
            one_line(check[key], LONGEST_LINE) for key in ("name", "detail", "fix")
        )
        if check["ok"]:
            call.console.say(f"{name}: {detail}")
        else:
            call.console.say(f"{name}: ", Styled("FAILED", "red"), f": {detail}\n  fix: {fix}")


def name_of(user: Json) -> str:
    return str(user["login"] or user["email"] or user["subject"])


def _passed(name: str, detail: str) -> Check:
    return {"name": name, "ok": True, "detail": detail, "fix": ""}
