"""A session's saved work as its diff shows it."""

from dataclasses import dataclass

from sessions import archive
from sessions.host_client import call_host
from sessions.models import ChangedFile, SavedWork
from sessions.patches import Line, numbered_lines, split_by_path
from sessions.wire.orders import ShowFile

FILES_PER_PAGE = 200
# A browser lays out this many lines at once without a pause. The rest load when asked for.
LINES_PER_PAGE = 3000
MAX_LINES = 20_000


@dataclass(frozen=True)
class FileDiff:
    file: ChangedFile
    lines: list[Line] | None
    """None while they have not been loaded."""
    too_large: bool = False


def page_of_diffs(work: SavedWork, start: int) -> list[FileDiff]:
    sections = split_by_path(archive.read(work.session, "changes.patch"))
    room = LINES_PER_PAGE
    diffs = []
    for file in work.files.filter(position__gte=start)[:FILES_PER_PAGE]:
        section = sections.get(file.path)
        if section is None or section.count("\n") > room:
            diffs.append(FileDiff(file, [] if file.binary else None))
        else:
            diffs.append(FileDiff(file, lines := numbered_lines(section)))
            room -= len(lines)
    return diffs


def whole_diff(file: ChangedFile) -> FileDiff:
    """One file, read from the workspace's saved commits."""
    if file.additions + file.deletions > MAX_LINES:
        return FileDiff(file, [], too_large=True)
    work = file.work
    patch = call_host(
        ShowFile(
            workspace=str(work.session.workspace_id),
            base_commit=work.base_commit,
            head_commit=work.head_commit,
            paths=[path for path in (file.path, file.old_path) if path],
        )
    )
    section = split_by_path(patch).get(file.path, "")
    return FileDiff(file, numbered_lines(section), too_large=not section)
