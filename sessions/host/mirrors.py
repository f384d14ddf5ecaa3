"""Bare copies of upstream's refs, which workspaces borrow their objects from."""

import shutil
from pathlib import Path

from admin_policy.git import Branches, Remote, git, start_git
from sessions.host.workflow_templates import templates_on
from sessions.wire.reports import WorkflowSource

REFSPECS = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
# FETCH_HEAD would show sandboxes the remote's address.
FETCH_OPTIONS = ["--quiet", "--prune", "--update-shallow", "--no-write-fetch-head"]
WORKFLOW_PATH = "CRABBOX.md"
MAX_WORKFLOW_READ = 1024 * 1024


def create_bare(repository: Path, object_format: str) -> None:
    draft = repository.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    git("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}", str(draft))
    # Workspaces may need objects that upstream has since dropped.
    git("config", "gc.pruneExpire", "never", repository=draft)
    draft.rename(repository)


def refresh(mirror: Path, remote: Remote, extra_ref: str = "") -> Branches:
    """Bring the mirror up to date, with a pull request's ref too if one is named."""
    upstream = remote.branches()
    if not mirror.exists():
        create_bare(mirror, upstream.object_format)
    if extra_ref or tips(mirror) != upstream.tips:
        extra = [f"+{extra_ref}:{extra_ref}"] if extra_ref else []
        remote.run("fetch", FETCH_OPTIONS, [*REFSPECS, *extra], repository=mirror)
    branches = Branches(tips(mirror), upstream.head)
    if branches.tips:
        head = upstream.head if upstream.head in branches.tips else next(iter(branches.tips))
        git("symbolic-ref", "HEAD", f"refs/heads/{head}", repository=mirror)
    return branches


def tips(mirror: Path) -> dict[str, str]:
    fields = "--format=%(refname:lstrip=2) %(objectname)"
    listing = git("for-each-ref", fields, "refs/heads", repository=mirror)
    return dict(line.split(" ") for line in listing.split("\n") if line)


def commit_at(mirror: Path, ref: str) -> str:
    return git("rev-parse", "--verify", ref, repository=mirror).strip()


def workflow_on(mirror: Path, branch: str) -> WorkflowSource:
    source = WorkflowSource(default_branch=branch, templates=templates_on(mirror, branch))
    entry = git("ls-tree", f"refs/heads/{branch}", WORKFLOW_PATH, repository=mirror).split()
    if entry[1:2] != ["blob"]:
        return source
    with start_git("cat-file", "blob", entry[2], repository=mirror) as process:
        assert process.stdout
        content = process.stdout.read(MAX_WORKFLOW_READ)
        process.kill()
    return source.model_copy(update={"sha": entry[2], "content": content})
