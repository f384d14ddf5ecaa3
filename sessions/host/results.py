"""Turning what a keeper left behind into a session's result."""

from dataclasses import replace

from admin_policy.datadir import DataDir
from admin_policy.git import GitError, git
from sessions.host import diffs, saved_work
from sessions.host.ledger import Ledger
from sessions.host.paths import HostFiles, SessionFiles, WorkspaceFiles, read_message
from sessions.wire.job import Job, Outcome
from sessions.wire.reports import Report, Result


def final_report(data: DataDir, session_id: str) -> Report:
    files = SessionFiles(data, session_id)
    result = Result(outcome=read_message(files.outcome, Outcome))
    if not files.job.exists():  # It ended before there was anything to run.
        return Report(session_id=session_id, result=result)

    job = read_message(files.job, Job)
    if files.screen.exists():
        result.screen = files.screen.read_bytes().decode(errors="replace")
    if files.dialogue.exists():
        result.dialogue = files.dialogue.read_text(errors="replace")
    if files.bundle.exists():
        repository = WorkspaceFiles(data, job.workspace).repository
        mirror = HostFiles(data).mirror(job.mirror)
        try:
            base, head = saved_work.take_in(repository, mirror, files.bundle, job)
            result.changes = diffs.changes(repository, base, head)
            result.changes.start_commit = job.base_commit
            unpushed = ["rev-list", "--max-count=1", head, "--not", "--glob=refs/pushed"]
            result.changes.already_pushed = not git(*unpushed, repository=repository)
            result.patch = diffs.patch(repository, base, head)
        except GitError as error:
            reason = f"The work is still in its workspace, but its commits were refused: {error}"
            result.outcome = replace(result.outcome, ending="failed", reason=reason)
    ledger = Ledger(files)
    return Report(
        session_id=session_id,
        base_branch=job.base_branch,
        result=result,
        spending=ledger.spending()[0],
        **ledger.findings(),
    )
