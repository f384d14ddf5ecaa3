"""Checking saved work before a person sees it: the repo's own commands, then a second agent."""

import signal
from dataclasses import replace

from admin_policy.text import one_line
from sessions.agents import AGENTS, narration
from sessions.host.keeper.captured import output_of
from sessions.host.keeper.stage import Stage
from sessions.host.keeper.unattended import UnattendedTurn
from sessions.wire.job import Outcome

REVIEW_SECONDS = 1800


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
    if job.measure:
        outcome = replace(outcome, measured=await _measure(stage))
    if job.review_prompt and outcome.validation != "failed":
        outcome = replace(outcome, review=await _review(stage))
    return outcome


async def _measure(stage: Stage) -> str:
    stage.hub.say(narration.command(stage.job.measure))
    async with stage.open_sandbox() as guest:
        printed = await output_of(stage, guest, stage.job.measure)
    stage.hub.say(narration.detail(printed or "It failed, or printed nothing."))
    return one_line(printed.strip().rpartition("\n")[2])


async def _review(stage: Stage) -> str:
    """The reviewer cannot write to the workspace, and shares no home or thread with the author."""
    stage.hub.say(narration.notice("A second agent is reviewing."))
    prompt = stage.job.review_prompt.replace("BASE_COMMIT", stage.job.base_commit, 1)
    agent = AGENTS.get(stage.job.reviewer, stage.agent)
    model = stage.job.reviewer_model or (stage.job.model if agent is stage.agent else "")
    argv = ["/usr/bin/env", f"CRABFLEET_MODEL={model}", *agent.advising(model)]
    async with stage.open_sandbox(read_only=True) as guest:
        turn = UnattendedTurn(agent, stage.hub, note_thread=lambda thread_id: None)
        command = turn.start(guest, argv, prompt)
        await stage.ends_in_time(guest, command, REVIEW_SECONDS, signal.SIGINT)
        await turn.finish_reading()
    verdict = turn.outcome(command.result())
    return (
        verdict.summary
        if verdict.ending == "finished" and verdict.summary
        else f"The reviewer failed. {verdict.reason}"
    )
