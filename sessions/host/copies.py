"""Saved work on its way to and from storage, as one git bundle for each session."""

import asyncio
import tempfile
from pathlib import Path

from admin_policy.git import GitError, git
from sessions.guest.workspace import LARGE_FILES_REF
from sessions.host import large_files, saved_work
from sessions.host.disk import room_in
from sessions.host.machine import Machine
from sessions.host.paths import WorkspaceFiles
from sessions.wire.calls import FetchCopies, HandInCopy


async def hand_in(machine: Machine, call: HandInCopy) -> str:
    """Returns why it never can be done, if so. Raises ConnectionError while storage is away."""
    repository = WorkspaceFiles(machine.data, call.workspace).repository
    if not repository.exists():
        return "its commits are no longer there"
    await room_in(repository)
    try:
        with tempfile.NamedTemporaryFile(dir=repository.parent) as bundle:
            await asyncio.to_thread(_pack, repository, call, Path(bundle.name))
            await machine.web.upload_copy(call.session_id, Path(bundle.name))
    except GitError as error:
        return str(error)
    return ""


async def fetch(machine: Machine, call: FetchCopies) -> None:
    files = WorkspaceFiles(machine.data, call.workspace)
    async with machine.copying[call.workspace]:
        files.root.mkdir(exist_ok=True)
        files.root.touch()
        for session_id in call.session_ids:
            if (fetched := files.root / session_id).exists():
                continue
            await machine.refresh_mirror(call.mirror, call.remote)
            with tempfile.NamedTemporaryFile(dir=files.root) as bundle:
                await machine.web.download_copy(session_id, bundle)
                mirror, path = machine.files.mirror(call.mirror), Path(bundle.name)
                await asyncio.to_thread(_unpack, files.repository, mirror, path, session_id)
            fetched.touch()


def _pack(repository: Path, call: HandInCopy, bundle: Path) -> None:
    """It stays empty if upstream has everything."""
    own = f"refs/sessions/{call.session_id}"
    git("update-ref", f"{own}/head", call.head_commit, repository=repository)
    refs = git("for-each-ref", "--format=%(refname)", own, repository=repository).split()
    wanted = [*refs, f"^{call.base_commit}"]
    if git("rev-list", "--max-count=1", *wanted, repository=repository):
        with bundle.open("wb") as file:
            options = ["create", "--quiet", "-"]
            git("bundle", *options, *wanted, repository=repository, stdout=file.fileno())


def _unpack(repository: Path, mirror: Path, bundle: Path, session_id: str) -> None:
    saved_work.open_repository(repository, mirror)
    if bundle.stat().st_size:
        saved_work.fetch_refs(repository, bundle, "+refs/sessions/*:refs/sessions/*")
        large = LARGE_FILES_REF.replace("refs", f"refs/sessions/{session_id}", 1)
        large_files.unpack(repository, large)
