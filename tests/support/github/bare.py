"""What GitHub does inside a bare repo."""

import subprocess
import tempfile

from tests.support.environment import clean_environment
from tests.support.repos import IDENTITY, git


def attempt(path, *arguments):
    """Git's output, or None if it fails."""
    command = ["git", *IDENTITY, "-C", str(path), *arguments]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    return done.stdout.strip() if done.returncode == 0 else None


def tips(path):
    listing = git(path, "for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
    return dict(line.split() for line in listing.splitlines())


def commit_at(path, ref):
    return attempt(path, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")


def merged_tree(path, base, head):
    """None if the two conflict."""
    return attempt(path, "merge-tree", "--write-tree", base, head)


def merged_commit(path, base, head, method, message):
    """The base branch's next tip, or None if this method meets a conflict."""
    if method == "rebase":
        return rebased(path, base, head)
    parents = ["-p", base, "-p", head] if method == "merge" else ["-p", base]
    tree = merged_tree(path, base, head)
    return tree and git(path, "commit-tree", tree, *parents, "-m", message)


def rebased(path, base, head):
    with tempfile.TemporaryDirectory() as clone:
        git(path, "clone", "--quiet", "--shared", ".", clone)
        git(clone, "checkout", "--quiet", "--detach", head)
        if attempt(clone, "rebase", "--force-rebase", base) is None:
            return None
        git(path, "fetch", "--quiet", clone, "HEAD")
        return git(clone, "rev-parse", "HEAD")
