"""The commands for cards."""

import json
from typing import Annotated

import typer

from admin_policy.text import one_line
from crabfleet.cli import listings
from crabfleet.cli.calls import Call
from crabfleet.cli.console import Styled
from crabfleet.cli.options import (
    MAX_PROMPT,
    Agent,
    Branch,
    CardId,
    Model,
    Prompt,
    Repo,
    Runtime,
    text_option,
)
from crabfleet.cli.parsing import Commands
from crabfleet.client import Json, cards
from crabfleet.client.errors import Failure, Misuse, TimedOut
from crabfleet.client.particulars import particulars

LISTED = 100
CHOOSING = ("pick", "promote")
NOT_PICKED = "No attempt is picked yet. Read one with --attempt N, then `card act ID pick N`."
DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}

commands = Commands("Write cards, run them, and review what they change.")

Wait = Annotated[bool, typer.Option("--wait", help="Then wait, as `card wait` does.")]


@commands.command()
async def new(
    call: Call,
    prompt: Prompt = None,
    repo: Repo = None,
    title: Annotated[str | None, text_option("[default: the prompt's first line]")] = None,
    branch: Branch = None,
    agent: Agent = None,
    model: Model = None,
    mode: Annotated[
        str | None, text_option("solo, best_of_n, council, loop or forge.", "NAME")
    ] = None,
    attempts: Annotated[int | None, text_option("For best_of_n: how many.", "N")] = None,
    rounds: Annotated[int | None, text_option("For a mode that repeats: how often.", "N")] = None,
    options: Annotated[str | None, text_option("The mode's other options.", "JSON")] = None,
    profile: Annotated[str | None, text_option("standard, lean or cautious.", "NAME")] = None,
    workflow: Annotated[
        str | None, text_option("Run this workflow, with the prompt as its arguments.", "NAME")
    ] = None,
    policy: Annotated[
        str | None, text_option("open_pr, merge_when_green or fix_until_green_and_merge.", "NAME")
    ] = None,
    runtime: Runtime = None,
    number: Annotated[int | None, text_option("An issue or PR to start from.", "N")] = None,
    after: Annotated[list[str] | None, text_option("A card to wait for.", "ID")] = None,
    budget: Annotated[float | None, text_option("The most to spend.", "USD")] = None,
    start: Annotated[bool, typer.Option("--start", help="Start it at once.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Start it, and wait for it.")] = False,
) -> None:
    """Write a card."""
    counts = {"attempts": attempts, "rounds": rounds}
    mode_options = _json_object(options) | {
        name: count for name, count in counts.items() if count is not None
    }
    card = await call.client.create_card(
        start=start or wait,
        prompt=await call.text_from(prompt, "prompt", MAX_PROMPT) or None,
        repo=await call.repo(repo) if repo or not cards.makes_own_repo(mode) else None,
        title=title,
        branch=branch,
        agent=agent,
        model=model,
        mode=mode,
        options=mode_options or None,
        profile=profile,
        workflow=workflow,
        policy=policy and policy.replace("-", "_"),
        runtime=runtime,
        number=number,
        dependsOn=after or None,
        budget=budget,
    )
    await _report(call, card, waits=wait)


@commands.command("ls", hidden=True)
@commands.command("list")
async def list_cards(
    call: Call,
    search: Annotated[list[str] | None, typer.Argument(metavar="WORDS")] = None,
    lane: Annotated[str | None, text_option("todo, running, review or done.", "NAME")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help=f"Every one, archived too, and not the newest {LISTED}.")
    ] = False,
) -> None:
    """List cards, newest first."""
    listed, more = await call.client.cards(
        " ".join(search or []), lane=lane, archived=everything, limit=None if everything else LISTED
    )
    if not call.shown_as_json({"cards": listed, "more": more}):
        listings.show_cards(call.console, listed)
        if not listed:
            call.console.say(
                "No cards match." if search or lane else "No cards. Write one with `card new`."
            )
    if more:
        call.console.warn(f"These are the newest {LISTED}. Add words, --lane or --all for others.")


@commands.command()
async def show(call: Call, card: CardId) -> None:
    """Show a card, with its prompt, files and last reply."""
    _show(call, found := await call.client.card(card))
    if call.obj.json:
        return
    files = (
        one_line("{status} {path} +{additions} -{deletions}".format_map(file))
        for file in found["changes"]["files"]
    )
    for name, text in {
        "prompt": found["prompt"],
        "files": "\n".join(files),
        "waiting follow-up": found["pendingMessage"],
    }.items():
        _section(call, name, text)


@commands.command()
async def workflows(call: Call, repo: Repo = None) -> None:
    """List the workflows that `--workflow` takes."""
    reply = await call.client.get("/workflows", repo=await call.repo(repo))
    if not call.shown_as_json(reply):
        rows = [
            [f"{each['name']} {each['hint']}", f"- {each['problem'] or each['description']}"]
            for each in reply["workflows"]
        ]
        listings.table(call.console, rows)


@commands.command()
async def start(call: Call, card: CardId, wait: Wait = False) -> None:
    """Start a card, or queue it until there is room."""
    await _report(call, await call.client.act_on_card(card, "start"), waits=wait)


@commands.command()
async def diff(
    call: Call,
    card: CardId,
    raw: Annotated[
        bool, typer.Option("--raw", help="Keep control characters, for `git apply`.")
    ] = False,
    attempt: Annotated[int | None, text_option("One attempt of a best of N.", "N")] = None,
) -> None:
    """Print a card's changes."""
    console, changes = call.console, await call.client.changes(card, attempt)
    if call.shown_as_json({"changes": changes}):
        return
    patch = changes["patch"]
    if raw and console.output_is_terminal:
        raise Misuse("--raw is for a file or a pipe.")
    if raw:
        console.write(patch.encode(errors="replace"))
    elif patch:
        visible = cards.visible(patch)
        lines = visible.removesuffix("\n").split("\n")
        parts = [
            part for line in lines for part in (Styled(line, DIFF_COLOURS.get(line[:1])), "\n")
        ]
        console.say(*parts[:-1])
        if visible != patch:
            console.warn("Control characters are shown as <0D> and the like. To apply, use --raw.")
    if changes["truncated"]:
        raise Failure("The patch leaves some files out for their size. Its branch has them all.")
    if not patch:
        can_pick = attempt is None and "pick" in cards.steps(await call.client.card(card))
        console.warn(NOT_PICKED if can_pick else "It has no changes.")


@commands.command()
async def approve(
    call: Call,
    card: CardId,
    commit: Annotated[str | None, text_option("Only if this is still its commit.", "SHA")] = None,
    wait: Wait = False,
) -> None:
    """Deliver a card's changes, as its policy says."""
    await _report(call, await call.client.approve_card(card, commit), waits=wait)


@commands.command()
async def act(
    call: Call,
    card: CardId,
    action: Annotated[
        str,
        typer.Argument(
            metavar="ACTION",
            help="follow_up, stop, retry, move, archive, relocate, or one that `card show` offers.",
        ),
    ],
    text: Annotated[
        list[str] | None,
        typer.Argument(metavar="TEXT", help="Its message, lane or number."),
    ] = None,
    workflow: Annotated[str | None, text_option("For run_workflow.", "NAME")] = None,
    choice: Annotated[int | None, text_option("For pick, answer and promote.", "N")] = None,
    wait: Wait = False,
) -> None:
    """Do anything else that can be done to a card."""
    client = call.client  # First: if the command goes to `ssh` instead, its input must be unread.
    words = await call.text_from(text, "message", MAX_PROMPT) or None
    action = action.strip().lower()
    if action in CHOOSING and choice is None and words and words.isdecimal():
        choice, words = int(words), None
    said = {"lane": cards.lane_named(words)} if action == "move" else {"message": words}
    acted = await client.act_on_card(card, action, choice=choice, workflow=workflow, **said)
    await _report(call, acted, waits=wait)


@commands.command()
async def wait(
    call: Call,
    card: CardId,
    seconds: Annotated[
        float | None, text_option("Then give up, with status 124.", "SECONDS", "--timeout")
    ] = None,
) -> None:
    """Wait until a card is done or needs you. It fails if the card's run did."""
    import asyncio

    said = ""
    try:
        async with asyncio.timeout(seconds):
            async for latest in call.client.follow_card(card):
                line = one_line(f"{latest['id']}: {cards.standing(latest)}")
                if line != said and cards.is_busy(latest):
                    call.console.warn(said := line)
    except TimeoutError:
        raise TimedOut(f"{card} is still under way after {seconds:g} seconds.") from None
    _show(call, latest)
    if trouble := cards.trouble(latest):
        raise Failure(f"{latest['id']}: {trouble}")


async def _report(call: Call, card: Json, *, waits: bool) -> None:
    if waits:
        await wait(call, card["id"])
    else:
        _show(call, card)


def _show(call: Call, card: Json) -> None:
    call.show({"card": card}, listings.card_facts(card, call.site))
    if not call.obj.json:
        progress, reply = card.get("progress", []), cards.last_words(card)
        _section(call, "progress", "\n".join(progress))
        _section(call, "reply", "" if reply in progress else reply)
        for name, text in particulars(card, call.site).items():
            _section(call, name, text)


def _section(call: Call, name: str, text: str | None) -> None:
    if text:
        call.console.say(f"{name}:", *(f"\n  {line}" for line in text.splitlines()))


def _json_object(text: str | None) -> Json:
    try:
        value = json.loads(text or "{}")
    except (ValueError, RecursionError) as error:
        raise Misuse(f"That is not JSON: {error}.") from error
    if not isinstance(value, dict):
        raise Misuse('The JSON must be an object, such as {"rounds": 3}.')
    return value
