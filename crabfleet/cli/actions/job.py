"""Registering a job's work, running its command, and reporting how that went."""

import asyncio
import os
import secrets
import shutil
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress

from crabfleet.cli.actions.process import Process
from crabfleet.cli.actions.relay import Relay
from crabfleet.cli.calls import Call
from crabfleet.client import Json
from crabfleet.client.api import Client, session_route
from crabfleet.client.endpoints import Endpoint, variable
from crabfleet.client.errors import Failure, Misuse, Unreachable

TOKEN_VARIABLE = "CRABBOX_OPENCLAW_TOKEN"
HEARTBEAT_SECONDS = 60
PATIENCE_SECONDS = 30
# GitHub kills a cancelled step about ten seconds after its first signal.
KILL_SECONDS, CANCELLED_PATIENCE_SECONDS = 5, 2
CANNOT_RUN, NOT_FOUND = 126, 127
# On a terminal, `git log` and its like would wait for a key that nobody is there to press.
NO_PAGER = {"PAGER": "cat"}
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def known_facts() -> Json:
    """What GitHub's own variables say."""
    repo, run_id, job = (variable(f"GITHUB_{name}") for name in ("REPOSITORY", "RUN_ID", "JOB"))
    site = variable("GITHUB_SERVER_URL")
    facts = {
        # No variable tells the jobs of a matrix apart, and with one key only one would be heard.
        "workKey": f"run:{run_id}:{job}:{secrets.token_hex(6)}",
        "repo": repo,
        "owner": variable("GITHUB_ACTOR"),
        "branch": variable("GITHUB_HEAD_REF") or variable("GITHUB_REF_NAME"),
        "runUrl": site and run_id and f"{site}/{repo}/actions/runs/{run_id}",
    }
    return {name: value for name, value in facts.items() if value}


async def run(call: Call, service: Endpoint, facts: Json, command: list[str]) -> int:
    console = call.console
    for name in ("repo", "owner"):
        if name not in facts:
            raise Misuse(f"Outside a GitHub Actions job, --{name} is required.")
    if not shutil.which(command[0]):
        console.warn(f"error: {command[0]} is not a program that can be run here.")
        return NOT_FOUND
    registrar = call.connect(service)
    reply = await _persistently(
        lambda: registrar.call("POST", "/api/openclaw/action-sessions", facts), PATIENCE_SECONDS
    )
    key = reply["session"]["id"]
    console.warn(f"crabfleet: {key} is at {reply['browserUrl']}")
    client = call.connect(Endpoint(service.url, reply["agentToken"], agent_id=key))
    return await Job(call, client).run(command)


class Job:
    def __init__(self, call: Call, client: Client) -> None:
        self._console, self._client = call.console, client
        self._is_cancelled = False

    async def run(self, command: list[str]) -> int:
        environment = {name: value for name, value in os.environ.items() if name != TOKEN_VARIABLE}
        try:
            process = Process(command, NO_PAGER | environment | {"TERM": "xterm-256color"})
        except OSError as error:
            self._warn(cause := f"{command[0]} could not be run: {error.strerror}")
            await self._report_end("failed", cause)
            return CANNOT_RUN
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._cancel, process, number)
        relay = Relay(self._client, process.type, self._warn)
        relaying, beating = asyncio.create_task(relay.run()), asyncio.create_task(self._beat())
        relaying.add_done_callback(lambda _: beating.cancel())
        try:
            async for output in process.output():
                await relay.publish(output)
                self._console.write(output)
            status = await process.status()
            relay.end()
            await asyncio.wait([relaying], timeout=self._patience)
            is_dismissed = relaying.done() and not relaying.result()
        finally:
            relaying.cancel()
            process.signal(signal.SIGKILL)
        if not is_dismissed:
            state = "canceled" if self._is_cancelled else "failed" if status else "completed"
            await self._report_end(state, f"the command exited with status {status}")
        return status

    @property
    def _patience(self) -> float:
        return CANCELLED_PATIENCE_SECONDS if self._is_cancelled else PATIENCE_SECONDS

    def _cancel(self, process: Process, number: int) -> None:
        self._is_cancelled = True
        process.signal(number)
        asyncio.get_running_loop().call_later(KILL_SECONDS, process.signal, signal.SIGKILL)

    async def _beat(self) -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            with suppress(Failure):  # The relay says so, if the server is away.
                await self._report(state="running")

    async def _report_end(self, state: str, reason: str) -> None:
        try:
            await _persistently(
                lambda: self._report(state=state, phase="exited", completionReason=reason),
                self._patience,
            )
        except Failure as failure:
            self._warn(f"the result could not be reported: {failure}")

    async def _report(self, **fields: str) -> Json:
        route = session_route(self._client.endpoint.agent_id, "work-state")
        return await self._client.post(route, **fields)

    def _warn(self, text: str) -> None:
        self._console.warn(f"crabfleet: {text}")


async def _persistently(request: Callable[[], Awaitable[Json]], seconds: float) -> Json:
    """For requests that are safe to repeat."""
    loss = Unreachable("The server did not answer.")
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            while True:
                try:
                    return await request()
                except Unreachable as error:
                    loss = error
                await asyncio.sleep(1)
    raise loss
