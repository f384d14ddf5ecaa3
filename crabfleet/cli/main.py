"""The `crabfleet` command. Whatever is slow to import waits until a command needs it."""

import os
import signal
import sys
from contextlib import suppress

import typer
from typer._click.exceptions import ClickException

from crabfleet.cli import running, trees
from crabfleet.cli.calls import Invocation
from crabfleet.cli.local_console import LocalConsole
from crabfleet.client.errors import Failure, NoCredential

INTERRUPTED = 130


def main() -> None:
    # httpx would import its own command line, and with it Rich and Pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    root, words = trees.local_tree(), sys.argv[1:]
    if "_CRABFLEET_COMPLETE" in os.environ:
        root.main(prog_name="crabfleet")
    invocation = Invocation(LocalConsole())
    try:
        work = running.begin(root, words, invocation)
        status = _wait_for(work, invocation) if work else 0
    except typer.Exit as ending:
        status = ending.exit_code
    except (ClickException, Failure) as error:
        status = _over_ssh(error, words, invocation)
    except (KeyboardInterrupt, typer.Abort):
        status = INTERRUPTED
    except BrokenPipeError:  # The reader has seen enough, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        status = 1
    sys.exit(status)


def _wait_for(work: running.Work, invocation: Invocation) -> int:
    """A signal cancels the command, which so gets to put the terminal back."""
    import asyncio

    async def until_signalled() -> int:
        task = asyncio.ensure_future(running.finish(work, invocation))
        received = [INTERRUPTED]

        def cancel(number: int) -> None:
            received.append(128 + number)
            task.cancel()

        if sys.platform != "win32":
            for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
                if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                    asyncio.get_running_loop().add_signal_handler(number, cancel, number)
        with suppress(asyncio.CancelledError):
            return await task
        return received[-1]

    return asyncio.run(until_signalled())


def _over_ssh(error: ClickException | Failure, words: list[str], invocation: Invocation) -> int:
    """With no credential here, an SSH key may do. Otherwise the error stands."""
    if isinstance(error, NoCredential) and invocation.choices.gateway:
        from crabfleet.cli import over_ssh

        try:
            return over_ssh.run(words, invocation)
        except Failure as failure:
            error = failure
    return running.explain(error, invocation)
