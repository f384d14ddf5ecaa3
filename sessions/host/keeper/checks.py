"""Checking saved work before a person sees it: the repo's own commands, then a second agent."""

import signal
from dataclasses import replace

from sessions.agents import narration
from sessions.host.keeper.stage import Stage, Stopped, stopped
from sessions.host.keeper.unattended import UnattendedTurn
from sessions.wire.job import Outcome


async def check(stage: Stage, outcome: Outcome) -> Outcome:
    """Raises Stopped, or SandboxError."""
    job = stage.job
    stage.enter("checking")
    if job.validation:
        stage.hub.say(narration.notice("Validating."))
        async with stage.open_sandbox() as guest:
            failure = await stage.run_scripts(guest, job.validation)
        outcome = replace(
            outcome, validation="failed" if failure else "passed", validation_log=failure
        )
    if job.review_prompt and outcome.validation != "failed":
        outcome = replace(outcome, review=await _review(stage))
    return outcome


async def _review(stage: Stage) -> str:
    """The reviewer cannot write to the workspace, and shares no home or thread with the author."""
    stage.hub.say(narration.notice("A second agent is reviewing."))
    prompt = stage.job.review_prompt.replace("BASE_COMMIT", stage.job.base_commit, 1)
    async with stage.open_sandbox(read_only=True) as guest:
        turn = UnattendedTurn(stage.agent, stage.hub, note_thread=lambda thread_id: None)
        command = turn.start(guest, stage.agent.unattended("", []), prompt)
        if await stage.steered_before(command, stopped):
            await guest.interrupt(command, signal.SIGINT)
            raise Stopped
        await turn.finish_reading()
    verdict = turn.outcome(command.result())
    return (
        verdict.summary
        if verdict.ending == "finished" and verdict.summary
        else f"The reviewer failed. {verdict.reason}"
    )
