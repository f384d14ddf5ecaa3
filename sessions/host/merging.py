"""Merging saved work into a branch of a plain git remote."""

from pathlib import Path

from admin_policy.git import GitError, git, start_git
from sessions.host.saved_work import contains
from sessions.wire.calls import Merge, MergeResult


def merge(repository: Path, tip: str, call: Merge) -> MergeResult:
    """`tip` is the target branch as it is now. Merging what is already merged does nothing."""
    if contains(repository, tip, call.commit):
        return MergeResult(merged_as=tip)
    if contains(repository, call.commit, tip):
        result = call.commit
    else:
        with start_git(
            "merge-tree", "--write-tree", tip, call.commit, repository=repository
        ) as process:
            output, complaint = process.communicate()
        if process.returncode == 1:
            return MergeResult(conflicts=True)
        if process.returncode:
            raise GitError(
                f"merging needs git 2.38 or later: {complaint.decode(errors='replace')[:200]}"
            )
        author = {"user.name": call.author_name, "user.email": call.author_email}
        parents = ["-p", tip, "-p", call.commit]
        arguments = [
            "commit-tree",
            "--no-gpg-sign",
            *parents,
            "-m",
            call.message,
            output.split()[0].decode(),
        ]
        result = git(*arguments, repository=repository, config=author).strip()
    if call.only_look:
        return MergeResult()
    try:
        options = ["--quiet", "--no-follow-tags", "--no-signed"]
        call.remote.run(
            "push", options, [f"{result}:refs/heads/{call.target}"], repository=repository
        )
    except GitError as refusal:
        if "checked out" in str(refusal):
            return MergeResult(checked_out=True)
        raise
    return MergeResult(merged_as=result)
