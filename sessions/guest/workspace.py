"""All the git that Crabfleet runs on a workspace. Each use gets a sandbox of its own.

`checkout` and `save` take their arguments as JSON on standard input.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The repo's own hooks and signing settings must not be able to stop work from being saved.
GIT = ["git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0"]
UNFINISHED_OPERATIONS = ["merge", "rebase", "cherry-pick", "revert"]


def git(*arguments: str, stdin: str = "") -> str:
    done = subprocess.run(
        [*GIT, *arguments], input=os.fsencode(stdin), stdout=subprocess.PIPE, check=False
    )
    if done.returncode:
        sys.exit(done.returncode)
    return os.fsdecode(done.stdout).removesuffix("\n")


def succeeds(*arguments: str) -> bool:
    return subprocess.run([*GIT, *arguments], capture_output=True, check=False).returncode == 0


def checkout(mirror: str, base_branch: str, base_commit: str, branch: str) -> None:
    for leftover in Path().iterdir():  # From a checkout that was cut short.
        remove(leftover)
    clone(mirror, base_branch, ".")
    git("-c", "checkout.workers=0", "checkout", "--quiet", "--force", "-B", branch, base_commit)


def clone(mirror: str, base_branch: str, target: str) -> None:
    # Objects are borrowed from the read-only mirror, so a long history costs nothing.
    git("clone", "--quiet", "--shared", "--no-checkout", f"--branch={base_branch}", mirror, target)


def remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def save(mirror: str, base_branch: str, base_commit: str, branch: str, message: str) -> None:
    """Commit everything to the branch, and write a bundle of the new commits, if any, to stdout."""
    if not succeeds("rev-parse", "--git-dir"):
        replace_repository(mirror, base_branch, base_commit)
    # Nothing else is running, so any lock was left by a command that was killed.
    for lock in [*Path(".git").glob("*.lock"), *Path(".git/refs").rglob("*.lock")]:
        lock.unlink()
    with nested_repositories_hidden():
        git("add", "--all")
    tree = git("write-tree")
    commit = git("rev-parse", "HEAD") if succeeds("rev-parse", "--verify", "HEAD") else base_commit
    merging = ["-p", "MERGE_HEAD"] if succeeds("rev-parse", "--verify", "MERGE_HEAD") else []
    if merging or tree != git("rev-parse", f"{commit}^{{tree}}"):
        commit = git("commit-tree", "--no-gpg-sign", "-p", commit, *merging, tree, stdin=message)
    git("update-ref", f"refs/heads/{branch}", commit)
    git("symbolic-ref", "HEAD", f"refs/heads/{branch}")
    for operation in UNFINISHED_OPERATIONS:
        succeeds(operation, "--quit")
    if git("rev-list", "--max-count=1", commit, f"^{base_commit}"):
        os.execvp("git", [*GIT, "bundle", "create", "--quiet", "-", "HEAD", f"^{base_commit}"])


def replace_repository(mirror: str, base_branch: str, base_commit: str) -> None:
    """The agent removed or broke .git, but its files can still be saved."""
    if os.path.lexists(".git"):
        shutil.move(".git", tempfile.mkdtemp(prefix="broken-git-", dir=Path.home()))
    with tempfile.TemporaryDirectory() as fresh:
        clone(mirror, base_branch, fresh)
        shutil.move(Path(fresh, ".git"), ".git")
    git("reset", "--quiet", base_commit)


@contextmanager
def nested_repositories_hidden() -> Iterator[None]:
    """Git would save a repository made inside this one as a bare pointer, without its files."""
    hidden: dict[Path, Path] = {}
    try:
        while nested := [
            Path(name, ".git")
            for name in git("ls-files", "-z", "--others", "--exclude-standard").split("\0")
            if name.endswith("/")
        ]:
            for original in nested:
                shelf = tempfile.mkdtemp(prefix="nested-", dir=".git")
                hidden[original] = original.rename(Path(shelf, "git"))
        yield
    finally:
        for original, shelved in hidden.items():
            shelved.rename(original)
            shelved.parent.rmdir()


if __name__ == "__main__":
    os.environ.pop("LD_LIBRARY_PATH", None)  # It was only for starting this interpreter.
    task = checkout if sys.argv[1] == "checkout" else save
    task(**json.load(sys.stdin))
