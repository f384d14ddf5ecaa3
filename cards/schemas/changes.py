from collections.abc import Iterable
from typing import Self

from pydantic import Field

from admin_policy.json_api import Shape
from sessions import archive
from sessions.models import ChangedFile, SavedWork
from sessions.patches import split_by_path


class FileOut(Shape):
    path: str
    old_path: str | None = Field(default=None, exclude_if=lambda path: path is None)
    status: str
    additions: int
    deletions: int


class TotalsOut(Shape):
    additions: int = 0
    deletions: int = 0
    files: int = 0


class ChangesOut(Shape):
    files: list[FileOut] = []
    patch: str = ""
    totals: TotalsOut = TotalsOut()
    commit: str | None = None
    validation: str | None = Field(default=None, description="`passed` or `failed`, if it ran.")
    note: str = Field(default="", description="What the workspace holds besides these changes.")
    truncated: bool = Field(default=False, description="Some files are not in the patch.")

    @classmethod
    def of(cls, work: SavedWork, shown: Iterable[ChangedFile]) -> Self:
        """With no patch."""
        files = [
            FileOut(
                path=file.path,
                old_path=file.old_path or None,
                status=file.status,
                additions=file.additions,
                deletions=file.deletions,
            )
            for file in shown
        ]
        totals = TotalsOut(
            additions=work.additions, deletions=work.deletions, files=work.file_count
        )
        return cls(
            files=files,
            totals=totals,
            commit=work.head_commit,
            note=work.note,
            validation=work.validation or None,
            truncated=bool(files),
        )

    @classmethod
    def whole(cls, work: SavedWork | None) -> Self:
        if work is None:
            return cls()
        changes = cls.of(work, work.files.all())
        changes.patch = archive.read(work.session, "changes.patch")
        changes.truncated = len(split_by_path(changes.patch)) < work.file_count
        return changes
