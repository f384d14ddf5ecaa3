"""The difference between two commits of a workspace's saved work."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Literal

from admin_policy.git import git, start_git
from sessions.host.mirrors import WORKFLOW_PATH
from sessions.wire.calls import Compare, Comparison, Excerpt, ReadDiff
from sessions.wire.reports import ChangedFile, Changes

# Plumbing, which no setting in the server user's git config can restyle.
DIFF = ["diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv"]
MAX_LISTED_FILES = 5000
MAX_PATCH = 1536 * 1024
MAX_FILE_IN_PATCH = 256 * 1024
EXCERPT_LINES, LONGEST_LINE = 3000, 256 * 1024
HUNK = re.compile(rb"@@ -(\d+)(?:,\d+)? \+(\d+)")
# Files that a CI service runs, with the repo's secrets, as soon as they are pushed.
CI_CONFIGURATION = re.compile(
    r"\.(github|gitea|forgejo)(/(workflows|actions)(/|$)|$)"
    r"|\.(circleci|buildkite|woodpecker|semaphore|teamcity|gitlab/ci|ci|builds)(/|$)"
    r"|\.?(gitlab-ci|travis|drone|cirrus|woodpecker|appveyor"
    r"|azure-pipelines|bitbucket-pipelines|cloudbuild|buildspec)\.ya?ml$"
    r"|(.*/)?Jenkinsfile",
    re.IGNORECASE,
)
STATUSES: dict[str, Literal["added", "deleted", "renamed"]] = {
    "A": "added",
    "D": "deleted",
    "R": "renamed",
}


def compare(repository: Path, call: Compare) -> Comparison:
    commits = call.base_commit, call.head_commit
    return Comparison(changes=changes(repository, *commits), patch=patch(repository, *commits))


def changes(repository: Path, base: str, head: str) -> Changes:
    listing = git(*DIFF, "-z", "--raw", "--numstat", base, head, repository=repository)
    fields = iter(listing.split("\0")[:-1])
    files: list[ChangedFile] = []
    uncounted = iter(files)
    # First a record for each file, then a line count for each, in the same order.
    for field in fields:
        if field.startswith(":"):
            status = STATUSES.get(field.split(" ")[-1][0], "modified")
            old_path = next(fields) if status == "renamed" else ""
            files.append(ChangedFile(path=next(fields), old_path=old_path, status=status))
            continue
        file = next(uncounted)
        additions, deletions, _ = field.split("\t", 2)
        if file.old_path:
            next(fields), next(fields)
        file.binary = additions == "-"
        if not file.binary:
            file.additions, file.deletions = int(additions), int(deletions)
    paths = {path for file in files for path in (file.path, file.old_path)}
    return Changes(
        base_commit=base,
        head_commit=head,
        files=files[:MAX_LISTED_FILES],
        touches_ci=any(CI_CONFIGURATION.match(path) for path in paths),
        touches_workflow=WORKFLOW_PATH in paths,
        file_count=len(files),
        additions=sum(file.additions for file in files),
        deletions=sum(file.deletions for file in files),
    )


def patch(repository: Path, base: str, head: str) -> str:
    """Whole files only: those past the limits are left out, and can be read in excerpts."""
    room, kept = MAX_PATCH, []
    with _patch_stream(repository, base, head) as stream:
        for section in _sections(stream, MAX_FILE_IN_PATCH):
            room -= len(section)
            if room < 0:
                break
            kept.append(section)
    return b"".join(kept).decode(errors="replace")


def excerpt(repository: Path, call: ReadDiff) -> Excerpt:
    """A stretch of one file's patch, however large. It opens with a hunk header of its own."""
    kept, size, old, new, in_hunk = list[bytes](), 0, 0, 0, False
    with _patch_stream(repository, call.base_commit, call.head_commit, call.paths) as stream:
        for number, line in enumerate(_lines(stream)):
            hunk = HUNK.match(line)
            if len(kept) >= EXCERPT_LINES or size >= MAX_PATCH:
                return Excerpt(patch=b"".join(kept).decode(errors="replace"), next_line=number)
            if number >= call.first_line:
                if in_hunk and not (kept or hunk):
                    kept.append(b"@@ -%d +%d @@\n" % (old, new))
                kept.append(line)
                size += len(line)
            if hunk:
                old, new, in_hunk = int(hunk[1]), int(hunk[2]), True
            else:
                in_hunk &= not line.startswith(b"diff --git ")
                old, new = old + (line[0] in b"- "), new + (line[0] in b"+ ")
    return Excerpt(patch=b"".join(kept).decode(errors="replace"))


@contextmanager
def _patch_stream(
    repository: Path, base: str, head: str, paths: Sequence[str] = ()
) -> Iterator[IO[bytes]]:
    arguments = [*DIFF, "--patch", base, head, "--", *paths]
    with start_git(*arguments, repository=repository, config={"core.quotePath": "true"}) as process:
        assert process.stdout
        try:
            yield process.stdout
        finally:
            process.kill()


def _lines(stream: IO[bytes]) -> Iterator[bytes]:
    while line := stream.readline(LONGEST_LINE):
        if line.endswith(b"\n"):
            yield line
            continue
        while (rest := stream.readline(LONGEST_LINE)) and not rest.endswith(b"\n"):
            pass
        yield line + b"\n"
        yield b"\\ The rest of this line is too long to show\n"


def _sections(stream: IO[bytes], limit: int) -> Iterator[bytes]:
    """Each file's part of a patch, if it is within the limit. Holds no more than that in memory."""
    section = bytearray()
    line_start = True
    while piece := stream.readline(limit):
        if line_start and piece.startswith(b"diff --git "):
            if len(section) <= limit:
                yield bytes(section)
            section.clear()
        if len(section) <= limit:
            section += piece
        line_start = piece.endswith(b"\n")
    if len(section) <= limit:
        yield bytes(section)
