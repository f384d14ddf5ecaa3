"""Each everyday command, by the CLI, SSH and MCP, on a small history and on a large one."""

import argparse
import asyncio
import re
import resource
import shlex
import statistics
import tempfile
import time
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import psutil
from mcp import Client, StdioServerParameters

from benchmarks.routes import in_django
from tests.support.cli import crabfleet
from tests.support.model import Model
from tests.support.repos import make_repo
from tests.support.server import CRABFLEET, Server
from tests.support.ssh import Key, link, port_in, ssh

SMALL = 100
COMMANDS = [
    "--help",
    "whoami",
    "inbox",
    "repo list",
    "list",
    "status {session}",
    "logs {session}",
    "transcript {session}",
    "message {shell} true",
    "card list",
    "card list --lane review",
    "card list Task 7",
    "card show {card}",
    "card diff {card}",
    "card wait {card}",
    "card new A new card",
    "doctor",
]
TOOLS = {
    "list_repos": {},
    "read_inbox": {},
    "list_sessions": {},
    "get_session": {"session_id": "{session}"},
    "read_logs": {"session_id": "{session}"},
    "read_transcript": {"session_id": "{session}"},
    "wait_for_session": {"session_id": "{session}"},
    "send_message": {"session_id": "{shell}", "message": "true"},
    "set_summary": {"session_id": "{shell}", "summary": "Busy"},
    "list_cards": {},
    "get_card": {"card_id": "{card}"},
    "read_card_diff": {"card_id": "{card}"},
    "wait_for_card": {"card_id": "{card}"},
    "create_card": {"prompt": "A new card"},
}


class Desk:
    """A server, and each way of calling it."""

    def __init__(self, server):
        self.server, home = server, server.folder / "client"
        with server.shell(server.enable(make_repo(server.folder / "shop"))) as shell:
            self.keys = {"shell": shell.session}
        self.cli = crabfleet(home, CRABFLEET_DATA_DIR=str(server.data))
        key, port = Key(home / "key"), port_in(server.output)
        link(server, port, home, key)
        self.ssh = ssh(port, home, key.path)
        self.processes = psutil.Process(server.process.pid).children()

    def add_history(self, count, seed):
        self.keys |= in_django(self.server, "benchmarks.history:fill", count=count, seed=seed)

    async def connect(self, running):
        program = StdioServerParameters(
            command=str(CRABFLEET), args=["mcp"], env=self.cli.environment, cwd=self.cli.folder
        )
        earlier = set(psutil.Process().children())
        self.assistant = await running.enter_async_context(Client(program))
        self.processes += set(psutil.Process().children()) - earlier

    def calls(self):
        programs = {"cli": self.cli, "ssh": self.ssh}
        return {
            f"{way} {line}": partial(self._run, program, line)
            for way, program in programs.items()
            for line in COMMANDS
        } | {f"mcp {tool}": partial(self._use, tool) for tool in TOOLS}

    async def _run(self, program, line):
        program(*shlex.split(line.format_map(self.keys)))

    async def _use(self, tool):
        arguments = {name: text.format_map(self.keys) for name, text in TOOLS[tool].items()}
        result = await self.assistant.call_tool(tool, arguments)
        assert not result.is_error, result.content

    def cpu_seconds(self):
        """Of the server's processes, `crabfleet mcp`, and the commands that have ended."""
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        going = sum(sum(process.cpu_times()[:2]) for process in self.processes)
        return ended.ru_utime + ended.ru_stime + going


async def timed(desk, name, options):
    """The median time, and the mean CPU time, in milliseconds."""
    call, times, cpu = desk.calls()[name], [], desk.cpu_seconds()
    while len(times) < options.rounds and sum(times) < options.seconds:
        began = time.perf_counter()
        await call()
        times.append(time.perf_counter() - began)
    return statistics.median(times) * 1000, (desk.cpu_seconds() - cpu) / len(times) * 1000


async def measure(folder, options):
    async with AsyncExitStack() as running:
        settings = running.enter_context(Model()).settings | {"CRABFLEET_SSH_ADDR": "127.0.0.1:0"}
        desk = Desk(running.enter_context(Server(folder, **settings)))
        await desk.connect(running)
        names = list(filter(re.compile(options.only).search, desk.calls()))
        desk.add_history(SMALL, options.seed)
        on_small = {name: await timed(desk, name, options) for name in names}
        desk.add_history(options.size - SMALL, options.seed)
        print(f"{'Cards, and sessions':<32}{SMALL:>14,}{options.size:>16,}")
        print(f"{'ms':<32}{'    p50    CPU  ' * 2}CPU ratio")
        for name, small in on_small.items():
            large = await timed(desk, name, options)
            cells = "".join(f"{median:7.0f}{cpu:7.0f}  " for median, cpu in (small, large))
            print(f"{name:<32}{cells}{large[1] / max(small[1], 1):9.1f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=0.4, help="a cell ends early after these")
    parser.add_argument("--only", default="", help="a pattern that the rows' names must hold")
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder), parser.parse_args()))


if __name__ == "__main__":
    main()
