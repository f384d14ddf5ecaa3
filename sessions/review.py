"""Saved work as its diff shows it: against upstream, or against an earlier state of itself."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from django.utils.safestring import SafeString

from admin_policy.errors import NotFound
from sessions import archive, copies
from sessions.highlighting import highlight, side_by_side
from sessions.models import ChangedFile, SavedWork
from sessions.patches import Line, numbered_lines, split_by_path
from sessions.wire.calls import Compare, Comparison, Excerpt, ReadDiff

FILES_PER_PAGE = 200
# A browser lays out this many lines at once without a pause. The rest load when asked for.
LINES_PER_PAGE = 3000


class Row(NamedTuple):
    kind: str
    html: SafeString
    old: int | None
    new: int | None


@dataclass(frozen=True)
class FileDiff:
    file: ChangedFile
    lines: list[Line] | None
    """None while they have not been loaded."""
    next_line: int | None = None

    def rows(self) -> list[Row]:
        lines = self.lines or []
        marked_up = zip(lines, highlight(self.file.path, lines), strict=True)
        return [Row(line.kind, SafeString(html), line.old, line.new) for line, html in marked_up]

    def pairs(self) -> list[list[Row | None]]:
        rows = self.rows()
        return [
            [None if at is None else rows[at] for at in pair]
            for pair in side_by_side(self.lines or [])
        ]


@dataclass
class Folder:
    folders: dict[str, "Folder"] = field(default_factory=dict)
    files: list[tuple[str, ChangedFile]] = field(default_factory=list)


class Diff:
    def __init__(self, work: SavedWork, since: str = "") -> None:
        """`since` is a commit that the same workspace saved earlier."""
        self.work, self.since = work, since
        saved = SavedWork.objects.filter(
            session__workspace=work.session.workspace_id, head_commit=since
        )
        self._works = [*(saved.order_by("-pk")[:1] if since else []), work]
        if since and len(self._works) == 1:
            raise NotFound("that commit is not an earlier state of this work")

    @property
    def totals(self) -> Any:
        return self._comparison.changes if self.since else self.work

    @cached_property
    def files(self) -> list[ChangedFile]:
        if not self.since:
            return list(self.work.files.all())
        listed = enumerate(self.totals.files)
        return [ChangedFile(position=position, **file.model_dump()) for position, file in listed]

    def tree(self) -> Folder:
        root = Folder()
        for file in self.files:
            *parents, name = file.path.split("/", 8)
            folder = root
            for parent in parents:
                folder = folder.folders.setdefault(parent, Folder())
            folder.files.append((name, file))
        return root

    def page(self, start: int) -> list[FileDiff]:
        patch = (
            self._comparison.patch
            if self.since
            else archive.read(self.work.session, "changes.patch")
        )
        sections, room, diffs = split_by_path(patch), LINES_PER_PAGE, []
        for file in self.files[start : start + FILES_PER_PAGE]:
            section = sections.get(file.path)
            if section is None or section.count("\n") > room:
                diffs.append(FileDiff(file, [] if file.binary else None))
            else:
                diffs.append(FileDiff(file, lines := numbered_lines(section)))
                room -= len(lines)
        return diffs

    def excerpt(self, position: int, first_line: int) -> FileDiff:
        """One file, or a stretch of a long one, read from the workspace's saved commits."""
        if position >= len(self.files):
            raise NotFound("no such file in this diff")
        file = self.files[position]
        paths = [path for path in (file.path, file.old_path) if path]
        call = ReadDiff(paths=paths, first_line=first_line, **self._ends)
        excerpt = Excerpt.model_validate_json(copies.call_about(self._works, call))
        return FileDiff(file, numbered_lines(excerpt.patch), excerpt.next_line)

    @cached_property
    def _comparison(self) -> Comparison:
        return Comparison.model_validate_json(copies.call_about(self._works, Compare(**self._ends)))

    @property
    def _ends(self) -> dict[str, Any]:
        return {
            "base_commit": self.since or self.work.base_commit,
            "head_commit": self.work.head_commit,
        }
