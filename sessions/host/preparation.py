"""Getting a session ready for its keeper: the mirror, the repo's workflow, the sandbox's files."""

import asyncio
import shutil
from dataclasses import replace
from pathlib import Path

from admin_policy.git import GitError
from sessions.guest.combining import PACKS
from sessions.host import mirrors, saved_work
from sessions.host.bubblewrap import SYSTEM_PATH
from sessions.host.furnishings import agents_files, system_files
from sessions.host.machine import Machine
from sessions.host.paths import WorkspaceFiles, write_message
from sessions.host.probe import require_podman
from sessions.host.sandbox import Sandbox
from sessions.wire.orders import Order
from sessions.wire.reports import Report


async def prepare(machine: Machine, order: Order) -> None:
    """Writes the job's file last. Raises NoSandbox or GitError."""
    bwrap = await machine.bubblewrap()
    if order.job.image and not order.started:  # Work is saved without it.
        await asyncio.to_thread(require_podman, bwrap)
    job = order.job
    mirror = machine.files.mirror(job.mirror)
    workspace = WorkspaceFiles(machine.data, job.workspace)
    checked_out = workspace.base_commit
    branch, commit = job.base_branch, ""
    try:
        branches = await machine.refresh_mirror(job.mirror, order.remote, job.start_ref)
        branch = branches.choose(job.base_branch, job.usual_branch)
        commit = (
            await asyncio.to_thread(mirrors.commit_at, mirror, job.start_ref)
            if job.start_ref
            else branches.tips[branch]
        )
        default = branches.choose(
            usual=job.usual_branch or ("" if branches.head in branches.tips else branch)
        )
        workflow = await asyncio.to_thread(mirrors.workflow_on, mirror, default)
    except GitError as error:
        if not checked_out.exists():  # Work that is under way can go on without upstream.
            raise GitError(f"Cannot check out {order.remote.url}: {error}") from error
    else:
        # The order depends on CRABBOX.md, so web hears of it as it is now, and is asked again.
        await machine.web.report(Report(session_id=job.session_id, workflow=workflow))
        order = await machine.web.order(job.session_id) or order
        if not checked_out.exists():
            machine.prepared.claim(job.mirror, workspace.checkout)
            machine.prepared.replenish_soon(bwrap, job.mirror, branches.tips[default])
    base_commit = checked_out.read_text() if checked_out.exists() else job.base_commit or commit
    sandbox = Sandbox(machine.data, replace(order.job, base_branch=branch, base_commit=base_commit))
    with_lfs = bool(shutil.which("git-lfs", path=SYSTEM_PATH))
    system = system_files(sandbox.job, machine.authority.certificate, with_lfs=with_lfs)
    sandbox.furnish(
        {path: text.encode() for path, text in system.items()}
        | agents_files(sandbox.job, order.setup, order.skills)
        | order.images
        | order.files
    )
    if sandbox.job.sources:
        await asyncio.to_thread(_pack_sources, sandbox, mirror)
    if order.started:
        sandbox.session.started.touch()
    write_message(sandbox.session.job, sandbox.job)


def _pack_sources(sandbox: Sandbox, mirror: Path) -> None:
    job, own = sandbox.job, sandbox.workspace.repository
    saved_work.open_repository(own, mirror)
    for number, source in enumerate(job.sources):
        if source["commit"]:
            saved = WorkspaceFiles(sandbox.data, source["workspace"]).repository
            pack = sandbox.session.etc / Path(PACKS).relative_to("/etc") / f"{number}.pack"
            saved_work.hand_on(saved, source["commit"], job.base_commit, own, pack)
