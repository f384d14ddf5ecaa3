"""The commands for interactive sessions."""

from typing import Annotated

import typer

from crabfleet.cli import listings
from crabfleet.cli.calls import Call
from crabfleet.cli.console import Styled
from crabfleet.cli.options import (
    MAX_MESSAGE,
    MAX_PROMPT,
    Agent,
    Branch,
    Model,
    Prompt,
    Repo,
    Runtime,
    SessionId,
    text_option,
)
from crabfleet.cli.parsing import Commands, PassingOn
from crabfleet.client.errors import Failure, Misuse

DETACH_KEY = "ctrl-]"

commands = Commands()


@commands.command("ls", hidden=True)
@commands.command("list")
async def list_sessions(
    call: Call,
    everything: Annotated[
        bool, typer.Option("--all", help="With every ended one, and not only the latest.")
    ] = False,
) -> None:
    """List sessions by owner, with children under their parents."""
    console, sessions = call.console, await call.client.sessions(everything=everything)
    if call.shown_as_json({"sessions": sessions}):
        return
    listings.show_sessions(console, sessions)
    if not console.is_local:
        state = await call.client.get("/state")
        console.say(Styled("repos:", bold=True))
        listings.table(console, [[name] for name in state["repos"]], "  ")
        console.say(Styled("cards:", bold=True))
        listings.show_cards(console, state["cards"], "  ")


@commands.command(cls=PassingOn)
async def new(
    call: Call,
    prompt: Prompt = None,
    repo: Repo = None,
    branch: Branch = None,
    agent: Agent = None,
    model: Model = None,
    command: Annotated[str | None, text_option("A command to run instead of an agent.")] = None,
    runtime: Runtime = None,
    profile: Annotated[str | None, text_option("A runtime profile.", "NAME")] = None,
    parent: Annotated[str | None, text_option("The session to list it under.", "ID")] = None,
    root: Annotated[str | None, text_option("The root of that session's tree.", "ID")] = None,
    purpose: Annotated[str | None, text_option("What it is for.")] = None,
    summary: Annotated[str | None, text_option("How it stands.")] = None,
    detach: Annotated[bool, typer.Option("--detach", "-d", help="Do not attach.")] = False,
    vnc: Annotated[bool, typer.Option("--vnc", help="Open its desktop instead.")] = False,
) -> None:
    """Start a session, and attach to it. Arguments after `--` go to the agent."""
    session = await call.client.create_session(
        prompt=await call.text_from(prompt, "prompt", MAX_PROMPT),
        repo=await call.repo(repo),
        branch=branch,
        agent=agent,
        model=model,
        command=command,
        arguments=call.passed_on,
        runtime=runtime,
        profile=profile,
        parentSessionId=parent,
        rootSessionId=root,
        purpose=purpose,
        summary=summary,
    )
    call.show({"session": session}, listings.session_facts(session, call.site))
    if session["status"] == "failed":
        raise Failure(f"{session['id']} failed: {session['completionReason']}")
    if vnc and session["vncUrl"]:
        call.browse(session["vncUrl"])
    elif vnc:
        call.console.warn(f"{session['id']} has no desktop yet. Try `vnc {session['id']}` later.")
    elif call.is_interactive and not detach and session["ptyAvailable"]:
        await attach(call, session["id"])


@commands.command()
async def attach(
    call: Call,
    session: SessionId,
    detach_key: Annotated[
        str, typer.Option(metavar="KEY", help="Leaves the session running.")
    ] = DETACH_KEY,
) -> None:
    """Use a session's terminal. Ctrl-] detaches."""
    from crabfleet.cli.attaching import Attachment, DetachKey

    if call.obj.json or call.obj.no_input:
        raise Misuse("attach cannot go with --json or --no-input. Try `transcript` or `message`.")
    await Attachment(call.client, call.console, session, DetachKey(detach_key)).run()


@commands.command()
async def status(call: Call, session: SessionId) -> None:
    """Show one session."""
    found = await call.client.session(session)
    call.show({"session": found}, listings.session_facts(found, call.site))


@commands.command("stop", hidden=True)
@commands.command()
async def delete(call: Call, session: SessionId) -> None:
    """Stop a session. Its work and its history are kept."""
    stopped = await call.client.stop_session(session)
    facts = {"session": stopped["id"], "status": stopped["status"], "event": stopped["lastEvent"]}
    call.show({"session": stopped}, facts)


@commands.command()
async def message(
    call: Call,
    session: SessionId,
    text: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="[default: standard input]")
    ] = None,
    no_enter: Annotated[
        bool, typer.Option("--no-enter", help="Type it, but do not submit it.")
    ] = False,
) -> None:
    """Send a message to whatever runs in a session."""
    client = call.client  # First: if the command goes to `ssh` instead, its input must be unread.
    words = await call.text_from(text or ["-"], "message", MAX_MESSAGE)
    reply = await client.message(session, words, enter=not no_enter)
    call.show(reply, {"sent": reply["session"]["id"]})


@commands.command()
async def summary(
    call: Call,
    session: SessionId,
    text: Annotated[list[str] | None, typer.Argument(metavar="TEXT")] = None,
    purpose: Annotated[str | None, text_option("What it is for.")] = None,
) -> None:
    """Show a session's summary, or set it."""
    if text or purpose is not None:
        found = await call.client.describe(session, " ".join(text) if text else None, purpose)
    else:
        found = await call.client.session(session)
    facts = {"session": found["id"], "purpose": found["purpose"], "summary": found["summary"]}
    call.show({"session": found}, facts)


@commands.command()
async def logs(
    call: Call,
    session: SessionId,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on until the session ends.")
    ] = False,
) -> None:
    """Print a session's events."""
    if follow:
        async for event in call.client.follow_logs(session):
            if not call.shown_as_json(event, indent=None):
                call.console.say(listings.event_line(event))
            await call.console.drain()
    elif not call.shown_as_json(reply := await call.client.logs(session)):
        if reply["truncated"]:
            call.console.warn(f"These are the latest of {reply['eventCount']} events.")
        call.console.say("\n".join(map(listings.event_line, reply["events"])))


@commands.command()
async def transcript(call: Call, session: SessionId) -> None:
    """Print what was said and shown in a session, as Markdown."""
    text = await call.client.transcript(session)
    if not call.shown_as_json({"transcript": text}):
        call.console.say(text.removesuffix("\n"))


@commands.command()
async def vnc(
    call: Call,
    session: SessionId,
    opens: Annotated[bool, typer.Option("--open", help="Open it in the browser.")] = False,
) -> None:
    """Print the address of a session's desktop."""
    found = await call.client.session(session)
    if not (url := found["vncUrl"]):
        raise Failure(f"{found['id']} has no desktop that you can open.")
    if not call.shown_as_json({"vncUrl": url}):
        call.console.say(url)
    if opens:
        call.browse(url)


@commands.command()
async def checkpoints(call: Call, session: SessionId) -> None:
    """List a session's checkpoints."""
    if not call.shown_as_json(reply := await call.client.checkpoints(session)):
        rows = [
            [each["id"], listings.moment(each["createdAt"]), each["note"] or each["name"]]
            for each in reply["checkpoints"]
        ]
        listings.table(call.console, rows or [["No checkpoints. Make one with `checkpoint`."]])


@commands.command()
async def checkpoint(
    call: Call,
    session: SessionId,
    note: Annotated[str | None, text_option("To know it by.")] = None,
) -> None:
    """Save a session's workspace as it is now."""
    reply = await call.client.checkpoint(session, note or "")
    call.show(reply, {"session": reply["session"]["id"], "checkpoint": reply["checkpoint"]["id"]})


@commands.command()
async def restore(
    call: Call, session: SessionId, checkpoint: Annotated[str, typer.Argument(metavar="CHECKPOINT")]
) -> None:
    """Go back to a checkpoint. The present state is saved as another."""
    reply = await call.client.restore(session, checkpoint)
    call.show(reply, {"session": reply["session"]["id"], "restored": reply["checkpoint"]["id"]})
