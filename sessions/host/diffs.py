"""The difference between two commits of a workspace's saved work."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Literal

from admin_policy.git import git, start_git
from sessions.wire.orders import ChangedFile, Changes

# Plumbing, which no setting in the server user's git config can restyle.
DIFF = ["diff-tree", "-r", "--find-renames", "--no-ext-diff", "--no-textconv"]
MAX_LISTED_FILES = 5000
MAX_PATCH = 1536 * 1024
MAX_FILE_IN_PATCH = 256 * 1024
MAX_SINGLE_FILE = 4 * 1024 * 1024
STATUSES: dict[str, Literal["added", "deleted", "renamed"]] = {
    "A": "added",
    "D": "deleted",
    "R": "renamed",
}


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
    return Changes(
        base_commit=base,
        head_commit=head,
        files=files[:MAX_LISTED_FILES],
        file_count=len(files),
        additions=sum(file.additions for file in files),
        deletions=sum(file.deletions for file in files),
    )


def patch(repository: Path, base: str, head: str, paths: Sequence[str] = ()) -> str:
    """Whole files only: those past the limits are left out, and can be asked for by path."""
    file_limit, room = (MAX_SINGLE_FILE,) * 2 if paths else (MAX_FILE_IN_PATCH, MAX_PATCH)
    kept = []
    arguments = [*DIFF, "--patch", base, head, "--", *paths]
    with start_git(*arguments, repository=repository, config={"core.quotePath": "true"}) as process:
        assert process.stdout
        for section in _sections(process.stdout, file_limit):
            room -= len(section)
            if room < 0:
                break
            kept.append(section)
        process.kill()
    return b"".join(kept).decode(errors="replace")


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
