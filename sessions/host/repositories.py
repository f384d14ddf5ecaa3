"""One session's view of the repositories on this host, for the gateway."""

import asyncio
from pathlib import Path
from typing import IO, TYPE_CHECKING

from admin_policy.git import Branches, GitError
from sessions.host import large_files, pushes, saved_work
from sessions.host.ledger import Ledger
from sessions.host.paths import WorkspaceFiles
from sessions.wire.job import Job
from sessions.wire.orders import GitAccess, PushAccess

if TYPE_CHECKING:
    from sessions.host.machine import Machine


class Repositories:
    def __init__(self, machine: "Machine", job: Job, ledger: Ledger) -> None:
        self._machine, self.job, self._ledger = machine, job, ledger
        self._own = WorkspaceFiles(machine.data, job.workspace).repository

    def mirror_of(self, repo: GitAccess) -> Path:
        return self._machine.files.mirror(repo.mirror)

    async def refresh(self, repo: GitAccess, extra_ref: str = "") -> Branches:
        return await self._machine.refresh_mirror(repo.mirror, repo.remote, extra_ref)

    def keep_large_file(self, oid: str, content: IO[bytes]) -> None:
        if large_files.keep(self._opened(), content) != oid:
            raise GitError("the LFS object does not match its name")

    async def push(
        self, repo: GitAccess, access: PushAccess, updates: list[pushes.Update], pack: IO[bytes]
    ) -> dict[str, str]:
        """For each ref, why it was refused, or nothing."""
        upstream = await self.refresh(repo)
        default = upstream.choose(usual=repo.usual_branch)
        verdicts = {each.ref: pushes.refusal_by_name(each, access, default) for each in updates}
        allowed = [each for each in updates if not verdicts[each.ref]]

        def carry_out() -> None:  # To its end, even if the sandbox hangs up.
            if not all(each.deletes for each in allowed):
                pushes.take_pack(self._opened(), pack)
            for update in allowed:
                try:
                    pushes.forward(self._opened(), update, access, upstream)
                except GitError as refusal:
                    verdicts[update.ref] = str(refusal)
                else:
                    if update.branch == self.job.work_branch:
                        self._ledger.note_push("" if update.deletes else update.new)

        await asyncio.to_thread(carry_out)
        return verdicts

    def _opened(self) -> Path:
        saved_work.open_repository(self._own, self._machine.files.mirror(self.job.mirror))
        return self._own
