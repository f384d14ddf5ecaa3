"""Bringing other workspaces' commits into this one: start from the first, and merge the rest."""

import os
import subprocess
from pathlib import Path

from .git import GIT, git, output_of, succeeds

PACKS = "/etc/crabfleet/packs"


def combine(
    base_commit: str, sources: list[dict[str, str]], leave_conflicts: bool, **unused: str
) -> list[str]:
    """Returns the names of those that conflict, which are left out unless an agent is to come."""
    os.environ["GIT_LFS_SKIP_SMUDGE"] = "1"  # This sandbox has no gateway.
    for path in Path(PACKS).glob("*.pack"):
        with path.open("rb") as pack:
            subprocess.run(
                [*GIT, "index-pack", "--stdin"], stdin=pack, stdout=subprocess.DEVNULL, check=True
            )
    if output_of("status", "--porcelain"):  # Its last session could not save these.
        git("stash", "push", "--quiet", "--include-untracked")
    start, *others = sources
    git("reset", "--quiet", "--hard", start["commit"] or base_commit)
    conflicts = [each["name"] for each in others if not merge(each, leave_conflicts)]
    git("clean", "--quiet", "--force", "-d")  # What only the commit that it has left ignored.
    return conflicts


def merge(source: dict[str, str], leave_conflicts: bool) -> bool:
    commit = source["commit"]
    if not leave_conflicts and adds_conflict_markers(commit):
        return False
    options = ["--quiet", "--ff", "--no-gpg-sign", "-m", f"Merge the work of {source['name']}"]
    if succeeds("merge", *options, commit):
        return True
    if not leave_conflicts:
        git("reset", "--quiet", "--hard")
    return False


def adds_conflict_markers(commit: str) -> bool:
    """A session's files are committed as they are, even with a conflict still in them."""
    patch = output_of("diff", "--no-ext-diff", "-G^<<<<<<< HEAD$", f"HEAD...{commit}", "--")
    return "+<<<<<<< HEAD" in patch.splitlines()
