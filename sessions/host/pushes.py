"""What a sandbox may push. Its commits stop in the workspace's own bare repository to be judged."""

from pathlib import Path
from typing import IO, NamedTuple

from admin_policy.git import Branches, GitError, git, is_branch_name
from sessions.host import saved_work
from sessions.host.diffs import CI_CONFIGURATION
from sessions.wire.orders import PushAccess

CHANGES_CI = (
    "it changes CI configuration, which would run with the repo's secrets. "
    "A person can push it from the session's page, or approve its card, once the work is saved"
)


class Update(NamedTuple):
    old: str
    new: str
    ref: str

    @property
    def branch(self) -> str:
        return self.ref.removeprefix("refs/heads/")

    @property
    def deletes(self) -> bool:
        return not self.new.strip("0")


def refusal_by_name(update: Update, access: PushAccess, default_branch: str) -> str:
    if access.refusal:
        return access.refusal
    if update.branch == update.ref or not is_branch_name(update.branch):
        return "only branches can be pushed, not tags or other refs"
    if update.branch.lower() == default_branch.lower():  # Some file systems ignore case.
        return "a sandbox cannot push to the default branch; push another, and open a pull request"
    if access.only_branch and (update.branch != access.only_branch or update.deletes):
        return f"a card's run can push only to its own branch, {access.only_branch}"
    return ""


def take_pack(repository: Path, pack: IO[bytes]) -> None:
    git("index-pack", "--stdin", "--fix-thin", "--strict", repository=repository, stdin=pack)


def forward(repository: Path, update: Update, access: PushAccess, upstream: Branches) -> None:
    """Raises GitError with the reason for refusing."""
    tip, ours = upstream.tips.get(update.branch, ""), f"refs/pushed/{update.branch}"
    if not update.deletes:
        _require_same_ci(repository, update.new, upstream)
    discards = tip and (update.deletes or not saved_work.contains(repository, update.new, tip))
    last_pushed = git("for-each-ref", "--format=%(objectname)", ours, repository=repository)
    if discards and tip not in (last_pushed.strip(), access.last_pushed):
        raise GitError("that would discard commits that this session did not push")
    source = "" if update.deletes else update.new
    lease = f"--force-with-lease={update.ref}:{tip}"
    saved_work.send(repository, access.remote, f"{source}:{update.ref}", lease)
    git("update-ref", *([ours, source] if source else ["-d", ours]), repository=repository)


def _require_same_ci(repository: Path, commit: str, upstream: Branches) -> None:
    if git("cat-file", "-t", commit, repository=repository).strip() != "commit":
        raise GitError("a branch must point to a commit")
    known = "".join(f"^{tip}\n" for tip in upstream.tips.values())
    commits = git("rev-list", "--stdin", commit, repository=repository, stdin=known)
    listing = ["diff-tree", "--stdin", "-r", "-c", "--root", "--name-only", "--no-commit-id", "-z"]
    paths = git(*listing, repository=repository, stdin=commits).split("\0")
    if any(CI_CONFIGURATION.match(path) for path in paths):
        raise GitError(CHANGES_CI)
