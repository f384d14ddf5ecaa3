"""A workspace's commits once they have left the sandbox: taking them in, and pushing them."""

import os
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path

from admin_policy.git import GitError, Remote, git
from sessions.guest.workspace import LARGE_FILES_REF, RESULT_REF
from sessions.host import large_files, mirrors
from sessions.wire.calls import Push
from sessions.wire.job import Job

# A bundle is untrusted, so every object in it is checked.
STRICT = {"transfer.fsckObjects": "true", "gc.auto": "0", "maintenance.auto": "false"}


def open_repository(repository: Path, mirror: Path) -> None:
    if not repository.exists():
        object_format = git("rev-parse", "--show-object-format", repository=mirror).strip()
        mirrors.create_bare(repository, object_format)
    # Relative, so that the data directory can be moved.
    borrowed = os.path.relpath(mirror / "objects", repository / "objects")
    (repository / "objects/info/alternates").write_text(f"{borrowed}\n")
    if (mirror / "shallow").exists():
        shutil.copyfile(mirror / "shallow", repository / "shallow")


def take_in(repository: Path, mirror: Path, bundle: Path, job: Job) -> tuple[str, str]:
    """Store a session's bundle. Returns the commit that its work starts from, and its last."""
    open_repository(repository, mirror)
    head = _fetch_bundle(repository, bundle, job.session_id) or job.base_commit

    # If the agent merged newer commits from upstream, those are not part of its change.
    upstream = mirrors.tips(mirror).get(job.base_branch, job.base_commit)
    with suppress(GitError):  # The agent may have started a history of its own.
        return git("merge-base", head, upstream, repository=repository).strip(), head
    return job.base_commit, head


def _fetch_bundle(repository: Path, bundle: Path, session_id: str) -> str:
    """The commit that is up for review, unless it has nothing new."""
    with bundle.open("rb") as file:
        signature = file.read(16)
    if not signature:
        return ""
    # Git would read a file that says "gitdir: PATH" as a pointer to another repository.
    if signature not in (b"# v2 git bundle\n", b"# v3 git bundle\n"):
        raise GitError("what came out of the sandbox is not a git bundle")
    # Each session keeps its refs, so a later one that rewrites history loses nothing.
    refs = f"refs/sessions/{session_id}"
    fetch_refs(repository, bundle, f"+refs/*:{refs}/*")
    large_files.unpack(repository, LARGE_FILES_REF.replace("refs", refs, 1))
    result = RESULT_REF.replace("refs", refs, 1)
    if not git("for-each-ref", result, repository=repository):
        return ""
    return git("rev-parse", "--verify", f"{result}^{{commit}}", repository=repository).strip()


def fetch_refs(repository: Path, bundle: Path, refspec: str) -> None:
    options = ["--quiet", "--no-tags", "--no-write-fetch-head"]
    git("fetch", *options, str(bundle), refspec, repository=repository, config=STRICT)


def hand_on(source: Path, commit: str, base_commit: str, heir: Path, pack: Path) -> None:
    """Pack a commit for another workspace's sandbox. That workspace may come to push it."""
    pack.parent.mkdir(parents=True, exist_ok=True)
    with pack.open("wb") as file:
        options, wanted = ["--quiet", "--revs", "--stdout"], f"{commit}\n^{base_commit}\n"
        git("pack-objects", *options, repository=source, stdin=wanted, stdout=file.fileno())
    pack.chmod(0o644)
    for large in source.glob("lfs/objects/*/*/*"):
        if not (link := large_files.path_of(heir, large.name)).exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.hardlink_to(large)


def push(repository: Path, call: Push) -> str:
    """Point the remote's branch at the commit. Never discards a commit that someone else added.

    Returns the branch's name, which changes if a first push finds it taken.
    """
    remote, commit, branch, last_pushed = call.remote, call.commit, call.branch, call.last_pushed
    if not (last_pushed or call.keeps_name):
        branch = _free_name(remote.branches().tips, branch, commit)
    ref = f"refs/heads/{branch}"
    try:
        send(repository, remote, f"{commit}:{ref}")
    except GitError as refusal:
        if "[rejected]" not in str(refusal):
            raise
        try:
            send(repository, remote, f"{commit}:{ref}", f"--force-with-lease={ref}:{last_pushed}")
        except GitError as error:
            if "stale info" not in str(error):
                raise
            raise GitError(
                f"{branch} has commits there that this work lacks. "
                f"Ask the agent to fetch and merge origin/{branch}."
            ) from error
    return branch


def send(repository: Path, remote: Remote, refspec: str, *options: str) -> None:
    large_files.upload(repository, remote)
    plain = ["--quiet", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"]
    remote.run("push", [*plain, *options], [refspec], repository=repository)


def contains(repository: Path, commit: str, ancestor: str) -> bool:
    return not git("rev-list", "--max-count=1", ancestor, f"^{commit}", repository=repository)


def _free_name(tips: dict[str, str], wanted: str, commit: str) -> str:
    """Another Crabfleet numbers its cards and sessions from the same start."""
    if wanted.partition("/")[0] in tips:  # A branch cannot also be a folder of branches.
        wanted = wanted.replace("/", "-")
    names = (wanted if number == 1 else f"{wanted}-{number}" for number in count(1))
    return next(name for name in names if tips.get(name, commit) == commit)
