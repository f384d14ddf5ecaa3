"""A checkout made ahead of its use: a commit's files and their index, and no repository yet."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .git import git, succeeds

INDEX = Path(".git/prepared-index")


def prepare(mirror: str, commit: str) -> None:
    INDEX.parent.mkdir()
    os.environ |= {"GIT_DIR": mirror, "GIT_WORK_TREE": ".", "GIT_INDEX_FILE": str(INDEX.resolve())}
    git("read-tree", "-u", "--reset", commit)
    # Git distrusts a file that is as new as its index, and would read each one again.
    time.sleep(1.1)
    # Without -q it fails at any file that was committed against its attributes.
    git("update-index", "-q", "--refresh", "--force-write-index")


def adopt(clone_into: Callable[[str], None], commit: str) -> bool:
    """Give the files a new clone's repository. Returns whether a checkout can start from them."""
    if not INDEX.exists():
        return False
    INDEX.rename(".git/index")  # First, so that an attempt that is cut short is not taken up.
    move_in_repository(clone_into)
    # Under other attributes, even a file that has not changed may be written differently.
    return succeeds("diff-index", "--cached", "--quiet", commit, "--", "*.gitattributes")


def move_in_repository(clone_into: Callable[[str], None]) -> None:
    """Git clones only into an empty folder."""
    with tempfile.TemporaryDirectory() as fresh:
        clone_into(fresh)
        shutil.copytree(Path(fresh, ".git"), ".git", dirs_exist_ok=True)


if __name__ == "__main__":
    print(flush=True)  # From here on it dies with its host. If that has gone, no answer comes.
    prepare(sys.argv[1], input())
