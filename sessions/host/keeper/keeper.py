"""A session from checkout to saved work. It needs no other process of ours to get there."""

import asyncio
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from admin_policy.datadir import write_atomically
from sessions.agents import AGENTS, agent_behind, narration
from sessions.host.keeper.control import Control
from sessions.host.keeper.hub import Hub
from sessions.host.keeper.sandboxed import Guest, SandboxError, workspace_task
from sessions.host.keeper.unattended import UnattendedTurn
from sessions.host.paths import read_message, write_message
from sessions.host.sandbox import PROMPT_FILE, Sandbox
from sessions.wire.job import Outcome, Phase, Status, Steering

IDLE_SECONDS = 3
QUIET_SECONDS = 300
MAX_PROMPT_ARGUMENT = 30_000
STOPPED = Outcome("stopped")
INTERRUPTED = Outcome("failed", "The session was cut short: its keeper or its machine went down.")
HANDED_BACK = (
    "A person took over for a while and has handed the work back to you. "
    "Check the state of the workspace, then finish the task."
)


class Keeper:
    def __init__(self, sandbox: Sandbox, bwrap: Path) -> None:
        self._sandbox = sandbox
        self._bwrap = bwrap
        self._job = sandbox.job
        self._files = files = sandbox.session
        self._agent = AGENTS[self._job.agent]
        self._phase: Phase = "starting"
        self._thread_id = files.thread.read_text() if files.thread.exists() else self._job.thread_id
        self._summary = ""
        self.hub = Hub()
        self.control = Control(files, self._status)

    async def run(self) -> None:
        files = self._files
        if files.started.exists():
            cut_short = STOPPED if self.control.steering.stop else INTERRUPTED
            known = files.unsaved_outcome.exists()
            outcome = read_message(files.unsaved_outcome, Outcome) if known else cut_short
        else:
            outcome = await self._work()
            if outcome.ending == "failed":
                self.hub.say(narration.failure(outcome.reason))
            write_atomically(files.screen, self.hub.screen.flowing_text())
            write_message(files.unsaved_outcome, outcome)
        outcome = await self._save(outcome)
        write_message(files.outcome, replace(outcome, thread_id=self._thread_id))
        await self.hub.close("session ended")

    async def _work(self) -> Outcome:
        try:
            checkout = asyncio.create_task(self._check_out())
            if await self._steered_before(checkout, lambda steering: steering.stop):
                checkout.cancel()
                await asyncio.wait([checkout])
                return STOPPED
            await checkout
            write_atomically(self._files.started, b"")
            async with Guest(self._sandbox, self._bwrap) as guest:
                self.hub.connect(guest.terminal)
                self.control.offer_gateway(guest.gateway)
                try:
                    return await (self._command if self._job.command else self._task)(guest)
                finally:
                    self.control.offer_gateway(None)
        except SandboxError as error:
            return Outcome("failed", str(error), self._summary)
        finally:
            self.hub.disconnect()

    async def _check_out(self) -> None:
        marker = self._sandbox.workspace.base_commit
        if marker.exists():
            return
        # A person expects to be on the branch that they chose; a task works on one of its own.
        branch = self._job.base_branch if self._job.command else self._job.work_branch
        try:
            await workspace_task(
                self._sandbox, self._bwrap, "checkout", subprocess.DEVNULL, branch=branch
            )
        except SandboxError as error:
            raise SandboxError(f"The checkout failed: {error}") from error
        write_atomically(marker, self._job.base_commit.encode())

    async def _command(self, guest: Guest) -> Outcome:
        job = self._job
        argv = ["/bin/bash", "-lc", job.command]
        if job.prompt and agent_behind(job.command):
            fits = len(job.prompt.encode()) <= MAX_PROMPT_ARGUMENT
            prompt = job.prompt if fits else f"Read {PROMPT_FILE} and do what it says."
            argv = ["/bin/bash", "-lc", f'{job.command} -- "$1"', "bash", prompt]
        status = await self._interact(guest, argv, lambda steering: steering.stop)
        if status is None:
            return STOPPED
        # A shell leaves with the status of whatever was typed last, which is no failure of its own.
        failed = status != 0 and not self.hub.has_had_input
        reason = f"“{job.command}” exited with status {status}."
        if failed:
            return Outcome("failed", f"{reason} {self.hub.screen.last_line()}".strip())
        return Outcome("finished", reason)

    async def _task(self, guest: Guest) -> Outcome:
        """Pass one thread between the agent and a person until either finishes."""
        prompt, handovers = self._job.prompt, 0

        def steered(steering: Steering) -> bool:
            return steering.stop or steering.handovers > handovers

        while True:
            if handovers % 2 == 0:
                if outcome := await self._leave_to_agent(guest, prompt, steered):
                    return outcome
            else:
                argv = self._agent.interactive(self._thread_id)
                if (status := await self._interact(guest, argv, steered)) is not None:
                    if status and not self.hub.has_had_input:
                        return Outcome("failed", f"Take-over failed: {self.hub.screen.last_line()}")
                    return Outcome("finished", summary=await self._last_message(guest))
            steering = self.control.steering
            if steering.stop:
                self.hub.say(narration.notice("Stopped."))
                return replace(STOPPED, summary=self._summary)
            handovers, prompt = steering.handovers, steering.message or HANDED_BACK
            self.hub.say(narration.notice("Taken over." if steering.taken_over else "Handed back."))

    async def _leave_to_agent(
        self, guest: Guest, prompt: str, steered: Callable[[Steering], bool]
    ) -> Outcome | None:
        """The turn's outcome, or None if a person stepped in first."""
        self.hub.say(narration.prompt(prompt))
        turn = UnattendedTurn(self._agent, self.hub, self._note_thread)
        command = turn.start(guest, self._agent.unattended(self._thread_id), prompt)
        self._enter("unattended")
        interrupted = await self._steered_before(command, steered)
        if interrupted:
            while not (turn.resumable or command.done() or self.control.steering.stop):
                await asyncio.sleep(0.05)
            await guest.interrupt(command, signal.SIGINT)
        await turn.finish_reading()
        self._summary = turn.summary() or self._summary
        outcome = turn.outcome(command.result())
        return None if interrupted else outcome

    async def _last_message(self, guest: Guest) -> str:
        """The agent's own interface reports nothing to us, so its record of the thread is read."""
        turn = UnattendedTurn(self._agent, self.hub, self._note_thread)
        with suppress(TimeoutError):
            await asyncio.wait_for(turn.start(guest, self._agent.recall(self._thread_id), ""), 10)
        await turn.finish_reading()
        return turn.summary() or self._summary

    async def _interact(
        self, guest: Guest, argv: list[str], steered: Callable[[Steering], bool]
    ) -> int | None:
        """Run a command on the terminal. Gives its status, or None if a person ended it."""
        self.hub.begin_interactive()
        command = guest.start(argv)
        self._enter("interactive")
        try:
            if await self._steered_before(command, steered):
                await guest.interrupt(command, signal.SIGHUP)
                return None
            return command.result()
        finally:
            self.hub.end_interactive()

    async def _save(self, outcome: Outcome) -> Outcome:
        """The working sandbox is gone by now, so nothing can change the files under git."""
        if not self._sandbox.workspace.base_commit.exists():
            return outcome
        self._enter("saving")
        job = self._job
        try:
            with self._files.bundle.open("wb") as bundle:
                note = await workspace_task(
                    self._sandbox,
                    self._bwrap,
                    "save",
                    bundle,
                    branch=job.work_branch,
                    message=f"{job.commit_message}\n",
                )
        except SandboxError as error:
            self._files.bundle.unlink()
            reason = f"The work is still in its workspace, but could not be committed: {error}"
            return replace(outcome, ending="failed", reason=f"{outcome.reason} {reason}".strip())
        return replace(outcome, note=note)

    async def _steered_before(
        self, work: asyncio.Task[int] | asyncio.Task[None], steered: Callable[[Steering], bool]
    ) -> bool:
        steering = asyncio.create_task(self.control.wait_until(steered))
        await asyncio.wait([work, steering], return_when=asyncio.FIRST_COMPLETED)
        steering.cancel()
        return not work.done()

    def _note_thread(self, thread_id: str) -> None:
        if thread_id != self._thread_id:
            self._thread_id = thread_id
            write_atomically(self._files.thread, thread_id.encode())

    def _enter(self, phase: Phase) -> None:
        self._phase = phase
        self.control.announce()

    def _status(self) -> Status:
        silence = time.monotonic() - self.hub.last_output_at
        idle = self._phase == "interactive" and silence > IDLE_SECONDS
        return Status(
            phase=self._phase,
            activity="idle" if idle else "working",
            last_line=self.hub.screen.last_line(),
            thread_id=self._thread_id,
            quiet=self._phase == "unattended" and silence > QUIET_SECONDS,
        )
