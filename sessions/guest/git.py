"""Running git on the workspace, whatever its own settings say."""

import os
import subprocess
import sys

# The repo's own hooks and signing settings must not be able to stop work from being saved.
GIT = ["git", "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false", "-c", "gc.auto=0"]
GIT += ["-c", "lfs.skipDownloadErrors=true"]


def attempt(*arguments: str, stdin: str = "") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run([*GIT, *arguments], input=os.fsencode(stdin), capture_output=True)


def succeeds(*arguments: str) -> bool:
    return attempt(*arguments).returncode == 0


def git(*arguments: str, stdin: str = "") -> str:
    done = attempt(*arguments, stdin=stdin)
    if done.returncode:
        sys.exit(os.fsdecode(done.stderr))
    return os.fsdecode(done.stdout).removesuffix("\n")


def exists(revision: str) -> bool:
    return succeeds("rev-parse", "--verify", "--quiet", revision)


def output_of(*arguments: str) -> str:
    """Empty if the command fails."""
    return os.fsdecode(attempt(*arguments).stdout).strip()
