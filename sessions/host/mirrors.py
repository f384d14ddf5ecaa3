"""Bare copies of upstream's branches and tags, which workspaces borrow their objects from."""

import shutil
from pathlib import Path

from admin_policy.git import Remote, git
from sessions.wire.job import Job

REFSPECS = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]


def create_bare(repository: Path, object_format: str) -> None:
    draft = repository.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", str(draft))
    # Workspaces may need objects that upstream has since dropped.
    git("config", "gc.pruneExpire", "never", repository=draft)
    draft.rename(repository)


def refresh(mirror: Path, remote: Remote, job: Job) -> tuple[str, str]:
    """Bring the mirror up to date. Returns the job's base branch, and its tip."""
    upstream = remote.branches()
    branch = upstream.choose(job.base_branch, job.usual_branch)
    if not mirror.exists():
        create_bare(mirror, upstream.object_format)
    if tips(mirror) != upstream.tips:
        # FETCH_HEAD would show sandboxes the remote's address.
        options = ["--quiet", "--prune", "--update-shallow", "--no-write-fetch-head"]
        remote.run("fetch", options, REFSPECS, repository=mirror)
    git("symbolic-ref", "HEAD", f"refs/heads/{branch}", repository=mirror)
    return branch, git("rev-parse", "--verify", "HEAD", repository=mirror).strip()


def tips(mirror: Path) -> dict[str, str]:
    fields = "--format=%(refname:lstrip=2) %(objectname)"
    listing = git("for-each-ref", fields, "refs/heads", repository=mirror)
    return dict(line.split(" ") for line in listing.split("\n") if line)
