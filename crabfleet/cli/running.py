"""Running one command line, for this machine's user or for one who came by SSH."""

from collections.abc import Coroutine
from contextlib import redirect_stdout
from io import StringIO
from typing import Any

import typer
from typer._click import Command
from typer._click.exceptions import ClickException

from admin_policy.text import one_line
from crabfleet.cli.calls import LONGEST_LINE, Invocation
from crabfleet.client.errors import Failure

Work = Coroutine[Any, Any, int | None]


def begin(root: Command, words: list[str], invocation: Invocation) -> Work | None:
    """A client command is a coroutine, which is handed back to be awaited. Others run here."""
    if words[:1] in ([], ["help"]):
        words = [*words[1:], "--help"]
    with root.make_context("crabfleet", list(words), obj=invocation) as context:
        work: Work | None = root.invoke(context)
        return work


async def finish(work: Work | None, invocation: Invocation) -> int:
    async with invocation.cleanup:
        return (await work if work else 0) or 0


async def run_remotely(root: Command, words: list[str], invocation: Invocation) -> int:
    printed = StringIO()
    try:
        with redirect_stdout(printed):  # Typer prints help by itself. No other task runs meanwhile.
            work = begin(root, words, invocation)
        return await finish(work, invocation)
    except typer.Exit as ending:
        invocation.console.say(printed.getvalue().rstrip())
        return ending.exit_code
    except (ClickException, Failure) as error:
        return explain(error, invocation)


def explain(error: ClickException | Failure, invocation: Invocation) -> int:
    if isinstance(error, Failure):
        invocation.console.warn(f"error: {one_line(str(error), LONGEST_LINE)}")
    else:
        error.show(shown := StringIO())
        invocation.console.warn(shown.getvalue().rstrip())
    return error.exit_code
