"""A workspace's commits once they have left the sandbox: taking them in, and pushing them."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from admin_policy.git import GitError, Remote, git
from sessions.host import mirrors
from sessions.wire.job import Job

# A bundle is untrusted, so every object in it is checked.
STRICT = {"transfer.fsckObjects": "true", "gc.auto": "0", "maintenance.auto": "false"}


def take_in(repository: Path, mirror: Path, bundle: Path, job: Job) -> tuple[str, str]:
    """Store a session's bundle. Returns the commit that its work starts from, and its last."""
    if not repository.exists():
        mirrors.create_bare(repository)
    # Relative, so that the data directory can be moved.
    borrowed = os.path.relpath(mirror / "objects", repository / "objects")
    (repository / "objects/info/alternates").write_text(f"{borrowed}\n")
    if (mirror / "shallow").exists():
        shutil.copyfile(mirror / "shallow", repository / "shallow")
    if not bundle.stat().st_size:
        return job.base_commit, job.base_commit

    # Each session keeps a ref, so a later one that rewrites history loses nothing.
    ref = f"refs/sessions/{job.session_id}"
    with bundle.open("rb") as file:
        if file.read(16) not in (b"# v2 git bundle\n", b"# v3 git bundle\n"):
            # Git would read a file that says "gitdir: PATH" as a pointer to another repository.
            raise GitError("what came out of the sandbox is not a git bundle")
    fetch = ["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", str(bundle), f"+HEAD:{ref}"]
    git(*fetch, repository=repository, config=STRICT)
    head = git("rev-parse", "--verify", f"{ref}^{{commit}}", repository=repository).strip()

    # If the agent merged newer commits from upstream, those are not part of its change.
    upstream = mirrors.tips(mirror).get(job.base_branch, job.base_commit)
    with suppress(GitError):  # The agent may have started a history of its own.
        return git("merge-base", head, upstream, repository=repository).strip(), head
    return job.base_commit, head


def push(repository: Path, remote: Remote, commit: str, branch: str, last_pushed: str) -> None:
    """Point the remote's branch at the commit. Never discards a commit that someone else added."""
    ref = f"refs/heads/{branch}"

    def attempt(*options: str) -> None:
        plain = ["--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"]
        remote.run("push", [*plain, *options], [f"{commit}:{ref}"], repository=repository)

    try:
        attempt()
    except GitError as refusal:
        if "[rejected]" not in str(refusal):
            raise
        try:
            attempt(f"--force-with-lease={ref}:{last_pushed}")
        except GitError as error:
            if "stale info" not in str(error):
                raise
            raise GitError(
                f"{branch} has commits there that this work lacks. "
                f"Ask the agent to fetch and merge origin/{branch}."
            ) from error
