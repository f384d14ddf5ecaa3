"""A session from checkout to saved work. It needs no other process of ours to get there."""

import asyncio
import subprocess
from contextlib import suppress
from dataclasses import replace

from admin_policy.datadir import write_atomically
from admin_policy.text import one_line
from sessions.agents import narration
from sessions.host.disk import room_in
from sessions.host.keeper.checks import check
from sessions.host.keeper.conversation import Conversation
from sessions.host.keeper.sandboxed import Guest, SandboxError, workspace_task
from sessions.host.keeper.stage import Stage, Stopped, stopped
from sessions.host.keeper.watchdog import Breach
from sessions.host.paths import read_message, write_message
from sessions.wire.job import Outcome
from sessions.wire.packets import memory_file

STOPPED = Outcome("stopped")
INTERRUPTED = Outcome("failed", "The session was cut short: its keeper or its machine went down.")


async def keep(stage: Stage) -> None:
    """Each step leaves a file, so that a keeper that follows a dead one repeats none of them."""
    files = stage.files
    cut_short = STOPPED if stage.control.steering.stop else INTERRUPTED
    if files.saved_outcome.exists():  # The last keeper died during the checks.
        saved = read_message(files.saved_outcome, Outcome)
        outcome = replace(saved, ending=cut_short.ending, reason=cut_short.reason)
        await _undo_checks(stage)
    else:
        if not files.started.exists():
            unsaved = await _work(stage)
            await room_in(files.root)
            write_message(files.unsaved_outcome, unsaved)
            _keep_screen(stage)
        known = files.unsaved_outcome.exists()
        outcome = await _save(
            stage, read_message(files.unsaved_outcome, Outcome) if known else cut_short
        )
        await room_in(files.root)
        if outcome.ending == "finished" and _has_something_to_check(stage):
            write_message(files.saved_outcome, outcome)
            outcome = await _check(stage, outcome)
    await room_in(files.root)
    stage.hub.recorder.close()
    write_message(files.outcome, replace(outcome, thread_id=stage.thread_id))
    await stage.hub.close("session ended")


def _has_something_to_check(stage: Stage) -> bool:
    job = stage.job
    wants_checks = job.validation or job.review_prompt or job.measure
    return bool(wants_checks and (job.only_checks or stage.files.bundle.stat().st_size))


async def _work(stage: Stage) -> Outcome:
    conversation = Conversation(stage)
    try:
        conflicts = await _lay_out(stage)
        write_atomically(stage.files.started, b"")
        outcome = Outcome("finished", conflicts=conflicts)
        if not stage.job.only_checks:
            async with stage.open_sandbox() as guest:
                outcome = await _set_up(stage, guest) or await conversation.hold(guest)
        elif stage.job.setup and not stage.sandbox.workspace.set_up.exists():
            async with stage.open_sandbox() as guest:
                outcome = await _set_up(stage, guest) or outcome
    except Stopped:
        stage.hub.say(narration.notice("Stopped."))
        outcome = replace(STOPPED, summary=conversation.summary)
    except Breach as breach:
        outcome = Outcome("failed", str(breach), conversation.summary, breached=breach.limit)
    except SandboxError as error:
        outcome = Outcome("failed", str(error), conversation.summary)
    if outcome.ending == "failed":
        stage.hub.say(narration.failure(outcome.reason))
    return outcome


async def _lay_out(stage: Stage) -> list[str]:
    marker = stage.sandbox.workspace.base_commit
    is_new = not marker.exists()
    await _check_out(stage)
    try:
        return await _combine(stage)
    except SandboxError:
        if is_new:  # Saved as it is, it would pass for the work that it was to start from.
            marker.unlink()
        raise


async def _check_out(stage: Stage) -> None:
    job, marker = stage.job, stage.sandbox.workspace.base_commit
    if marker.exists():
        return
    # A person expects to be on the branch that they chose; a task works on one of its own.
    branch = job.base_branch if job.command else job.work_branch

    async def check_out() -> None:
        terms = {"branch": branch, "origin": job.origin}
        await workspace_task(stage.sandbox, stage.bwrap, "checkout", subprocess.DEVNULL, **terms)

    checkout = asyncio.create_task(check_out())
    if await stage.steered_before(checkout, stopped):
        checkout.cancel()
        await asyncio.wait([checkout])
        raise Stopped
    if error := checkout.exception():
        raise SandboxError(f"The checkout failed: {error}") from error
    write_atomically(marker, job.base_commit.encode())


async def _combine(stage: Stage) -> list[str]:
    """Returns the names of the sources that conflict."""
    job = stage.job
    if not job.sources:
        return []
    terms = {"sources": job.sources, "leave_conflicts": not job.only_checks}
    with memory_file() as output:
        await workspace_task(stage.sandbox, stage.bwrap, "combine", output, **terms)
        output.seek(0)
        printed = output.read(4096).decode(errors="replace").splitlines()
    return [source["name"] for source in job.sources[1:] if source["name"] in printed]


async def _set_up(stage: Stage, guest: Guest) -> Outcome | None:
    """Once for each workspace. A failure ends a task, but a person may want to look into it."""
    marker = stage.sandbox.workspace.set_up
    if marker.exists() or not stage.job.setup:
        return None
    stage.enter("setting_up")
    if failure := await stage.run_scripts(guest, stage.job.setup):
        verdict, *output = failure.split("\n")
        reason = one_line(f"Setup failed: {verdict}. {' '.join(output[-3:])}", 2000)
        return None if stage.job.command else Outcome("failed", reason)
    write_atomically(marker, b"")
    return None


async def _save(stage: Stage, outcome: Outcome) -> Outcome:
    """The working sandbox is gone by now, so nothing can change the files under git."""
    # Committing what has filled its disk would store it twice more.
    if outcome.breached == "disk" or not stage.sandbox.workspace.base_commit.exists():
        return outcome
    stage.enter("saving")
    terms = {"branch": stage.job.work_branch, "message": f"{stage.job.commit_message}\n"}
    try:
        with stage.files.bundle.open("wb") as bundle:
            note = await workspace_task(stage.sandbox, stage.bwrap, "save", bundle, **terms)
    except SandboxError as error:
        stage.files.bundle.unlink()
        reason = f"The work is still in its workspace, but could not be committed: {error}"
        return replace(outcome, ending="failed", reason=f"{outcome.reason} {reason}".strip())
    return replace(outcome, note=note)


async def _check(stage: Stage, outcome: Outcome) -> Outcome:
    try:
        outcome = await check(stage, outcome)
    except Stopped:
        outcome = replace(outcome, ending="stopped")
    except SandboxError as error:
        outcome = replace(outcome, ending="failed", reason=str(error))
    await room_in(stage.files.root)
    _keep_screen(stage)
    await _undo_checks(stage)
    return outcome


async def _undo_checks(stage: Stage) -> None:
    """What validation wrote must not turn up in the next commit."""
    with suppress(SandboxError):
        await workspace_task(stage.sandbox, stage.bwrap, "restore", subprocess.DEVNULL)


def _keep_screen(stage: Stage) -> None:
    write_atomically(stage.files.screen, stage.hub.screen.flowing_text())
