"""Checkpoints of a workspace that is in use: its files, its index and its HEAD, as a git bundle.

The bundle's one commit holds the files. Its parents are HEAD and the index, and its message
is the branch.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .git import GIT, exists, git, output_of

REF = "refs/crabfleet/checkpoint"
LEFT_OUT = ("node_modules", ".pnpm-store", ".cache", "dist", "build")


def create(base_commit: str) -> None:
    git("update-ref", REF, snapshot(base_commit))
    os.execvp("git", [*GIT, "bundle", "create", "--quiet", "-", REF, f"^{base_commit}"])


def restore(base_commit: str) -> None:
    with tempfile.NamedTemporaryFile(dir=Path.home()) as bundle:
        shutil.copyfileobj(sys.stdin.buffer, bundle)
        bundle.flush()
        checkpoint = git("bundle", "unbundle", bundle.name).split()[0]
    # What has been written since the server saved the present state is kept in this ref's log.
    git("update-ref", "--create-reflog", REF, present := snapshot(base_commit))
    files = sparing_unsaved_files(checkpoint, present)
    with index_of_files():
        git("read-tree", "--reset", "-u", files)
    for operation in ("rebase", "merge", "cherry-pick", "revert", "am"):
        output_of(operation, "--quit")
    if branch := git("log", "--max-count=1", "--format=%s", checkpoint, "--"):
        if tip := output_of(
            "rev-list", "--max-count=1", branch, "--not", present, checkpoint, "--"
        ):
            git("branch", "--force", f"replaced-{tip:.7}", branch)  # Neither checkpoint holds it.
        git("update-ref", "-m", "checkpoint restored", branch, f"{checkpoint}^1")
        git("symbolic-ref", "HEAD", branch)
    else:
        git("update-ref", "--no-deref", "HEAD", f"{checkpoint}^1")
    git("read-tree", "--reset", f"{checkpoint}^2")
    output_of("update-index", "--refresh")


def sparing_unsaved_files(checkpoint: str, present: str) -> str:
    """Its tree, less any path that would replace a file which the present one leaves out."""
    saved, wanted = (
        set(git("ls-tree", "-r", "-z", "--name-only", each).split("\0"))
        for each in (present, checkpoint)
    )

    def is_folder(path: Path) -> bool:
        return path.is_dir() and not path.is_symlink()

    def is_unsaved(path: Path) -> bool:
        return os.path.lexists(path) and not is_folder(path) and str(path) not in saved

    spared = [
        f"{path}\0"
        for path in map(Path, wanted - saved - {""})
        if any(
            map(is_unsaved, [path, *path.parents, *(path.rglob("*") if is_folder(path) else ())])
        )
    ]
    with copy_of_index():
        git("read-tree", checkpoint)
        git("update-index", "--force-remove", "-z", "--stdin", stdin="".join(spared))
        return git("write-tree")


def snapshot(base_commit: str) -> str:
    head = git("rev-parse", "HEAD") if exists("HEAD") else base_commit
    with copy_of_index():
        staged = output_of("write-tree") or f"{head}^{{tree}}"  # It fails during a conflict.
    with index_of_files():
        files = git("write-tree")
    index = git("commit-tree", "--no-gpg-sign", "-p", head, staged, stdin="index")
    branch = output_of("symbolic-ref", "HEAD")
    return git("commit-tree", "--no-gpg-sign", "-p", head, "-p", index, files, stdin=branch)


@contextmanager
def copy_of_index() -> Iterator[None]:
    """The real one is the agent's, and may be locked at any moment."""
    index = Path(git("rev-parse", "--git-path", "index"))
    with tempfile.TemporaryDirectory() as scratch:
        if index.exists():
            shutil.copy2(index, f"{scratch}/index")
        os.environ["GIT_INDEX_FILE"] = f"{scratch}/index"
        try:
            yield
        finally:
            del os.environ["GIT_INDEX_FILE"]


@contextmanager
def index_of_files() -> Iterator[None]:
    paths = "".join(f"{path}\0" for path in new_files(""))
    with copy_of_index():
        git("add", "--update")
        git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths)
        yield


def new_files(folder: str) -> Iterator[str]:
    """Git lists a repository made inside this one as a folder, without its files."""
    options = [f"--exclude={name}/" for name in LEFT_OUT] + (["--cached"] if folder else [])
    listing = git("-C", folder, "ls-files", "-z", "--others", "--exclude-standard", *options)
    for name in filter(None, listing.split("\0")):
        yield from new_files(folder + name) if name.endswith("/") else [folder + name]


if __name__ == "__main__":
    {"create": create, "restore": restore}[sys.argv[1]](os.environ["CRABFLEET_BASE_COMMIT"])
