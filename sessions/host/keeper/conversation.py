"""The work itself: a command for a person, or a thread that passes between agent and person."""

import asyncio
import json
import signal
from contextlib import suppress
from dataclasses import replace

from admin_policy.text import printable
from sessions.agents import narration, program_of
from sessions.guest.caution import ASKED
from sessions.host.keeper.captured import output_of
from sessions.host.keeper.sandboxed import Guest
from sessions.host.keeper.stage import Stage, Steered, Stopped, stopped
from sessions.host.keeper.unattended import UnattendedTurn
from sessions.wire.job import Outcome, Steering
from sessions.wire.places import PROMPT_FILE

MAX_PROMPT_ARGUMENT = 30_000
HANDED_BACK = (
    "A person took over for a while and has handed the work back to you. "
    "Check the state of the workspace, then finish the task."
)


class Conversation:
    def __init__(self, stage: Stage) -> None:
        self._stage, self._hub, self._agent = stage, stage.hub, stage.agent
        self.summary = ""

    async def hold(self, guest: Guest) -> Outcome:
        """Raises Stopped."""
        return await (self._command if self._stage.job.command else self._task)(guest)

    async def _command(self, guest: Guest) -> Outcome:
        job = self._stage.job
        fits = len(job.prompt.encode()) <= MAX_PROMPT_ARGUMENT
        prompt = job.prompt if fits else f"Read {PROMPT_FILE} and do what it says."
        status = await self._interact(guest, job.command, stopped, prompt)
        if status is None:
            raise Stopped
        reason = f"“{job.command}” exited with status {status}."
        # A shell leaves with the status of whatever was typed last, which is no failure of its own.
        if status != 0 and not self._hub.has_had_input:
            return Outcome("failed", f"{reason} {self._hub.screen.last_line()}".strip())
        return Outcome("finished", reason)

    async def _task(self, guest: Guest) -> Outcome:
        prompt, images, handovers = self._stage.job.prompt, self._stage.job.images, 0

        def steered(steering: Steering) -> bool:
            return steering.stop or steering.handovers > handovers

        while True:
            if handovers % 2 == 0:
                if outcome := await self._leave_to_agent(guest, prompt, images, steered):
                    return replace(outcome, asked=await self._refused_commands(guest))
            else:
                command = self._agent.resume_command(self._stage.thread_id)
                self._hub.dialogue.last_answer = ""
                if (status := await self._interact(guest, command, steered)) is not None:
                    if status and not self._hub.has_had_input:
                        return Outcome(
                            "failed", f"Take-over failed: {self._hub.screen.last_line()}"
                        )
                    return Outcome(
                        "finished", summary=self._hub.dialogue.last_answer or self.summary
                    )
            steering = self._stage.control.steering
            if steering.stop:
                raise Stopped
            handovers, prompt, images = steering.handovers, steering.message or HANDED_BACK, []
            if not self._stage.thread_id:  # This agent remembers nothing of the task.
                prompt = f"{self._stage.job.prompt}\n\n{prompt}"
            self._hub.say(
                narration.notice("Taken over." if steering.taken_over else "Handed back.")
            )

    async def _refused_commands(self, guest: Guest) -> list[str]:
        if not self._stage.job.cautious:
            return []
        commands = []
        for line in (await output_of(self._stage, guest, f"cat {ASKED}")).splitlines():
            with suppress(ValueError, RecursionError):
                commands.append(printable(str(json.loads(line))))
        return list(dict.fromkeys(commands))

    async def _leave_to_agent(
        self, guest: Guest, prompt: str, images: list[str], steered: Steered
    ) -> Outcome | None:
        """The turn's outcome, or None if a person stepped in first."""
        stage = self._stage
        self._hub.say(narration.prompt(prompt))
        turn = UnattendedTurn(self._agent, self._hub, stage.note_thread)
        argv = self._agent.unattended(stage.thread_id, images)
        command = turn.start(guest, argv, self._agent.with_images(prompt, images))
        stage.enter("unattended")
        if interrupted := await stage.steered_before(command, steered):
            while not (turn.resumable or command.done() or stage.control.steering.stop):
                await asyncio.sleep(0.05)
            await guest.interrupt(command, signal.SIGINT)
        await turn.finish_reading()
        self.summary = turn.summary() or self.summary
        if interrupted:
            return None
        is_lost = bool(stage.thread_id) and turn.could_not_resume
        return replace(turn.outcome(command.result()), thread_is_lost=is_lost)

    async def _interact(
        self, guest: Guest, line: str, steered: Steered, prompt: str = ""
    ) -> int | None:
        """Run a command line on the terminal. Gives its status, or None if a person ended it."""
        argv = ["/bin/bash", "-lc", line]
        if is_agent := program_of(line) == self._agent.name:
            argv[2:] = [self._agent.opening(line, with_prompt=bool(prompt)), "bash", prompt]
        self._hub.courier.wait_for(self._agent.sign_of_readiness(line) if is_agent else "")
        self._hub.begin_interactive(is_agent=is_agent)
        command = guest.start(argv)
        self._stage.enter("interactive")
        try:
            if await self._stage.steered_before(command, steered):
                await guest.interrupt(command, signal.SIGHUP)
                return None
            return command.result()
        finally:
            self._hub.end_interactive()
