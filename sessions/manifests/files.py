"""A repo's files, reached without leaving the repo."""

import os
from contextlib import suppress
from pathlib import Path, PureWindowsPath

from sessions.front_matter import Problem, decoded

MAX_FILE_BYTES = 256 * 1024


class Outside(ValueError):
    pass


class RepoFiles:
    def __init__(self, root: Path) -> None:
        self.root = Path(os.path.realpath(root))
        self._listings: dict[str, list[str]] = {}

    def locate(self, relative: str) -> Path:
        """The real path, with links followed. Raises `Outside` if that is not in the repo."""
        # An anchored path is refused unresolved: on Windows, resolving a share would dial its host.
        if not PureWindowsPath(relative).anchor:
            path = Path(os.path.realpath(self.root / relative))
            if path.is_relative_to(self.root):
                return path
        raise Outside(f"{relative} is outside the repo")

    def has(self, relative: str) -> bool:
        with suppress(Outside, OSError):
            return self.locate(relative).is_file()
        return False

    def names_in(self, folder: str) -> list[str]:
        if folder not in self._listings:
            self._listings[folder] = []
            with suppress(Outside, OSError):
                names = sorted(path.name for path in self.locate(folder).iterdir())
                self._listings[folder] = [name for name in names if name.isprintable()]
        return self._listings[folder]

    def files_in(self, folder: str) -> list[str]:
        """Paths of the folder's own files, less hidden ones and its README."""
        names = self.names_in(folder)
        paths = [f"{folder}/{name}" for name in names if not _is_clutter(name)]
        return [path for path in paths if self.has(path)]

    def spelling(self, relative: str) -> str:
        """How the repo spells this path, in any letter case. Empty if it is not there."""
        found = ""
        for part in relative.split("/"):
            names = [name for name in self.names_in(found) if name.lower() == part.lower()]
            if not names:
                return ""
            found = f"{found}/{part if part in names else names[0]}".lstrip("/")
        return found

    def text(self, relative: str) -> str:
        try:
            path = self.locate(relative)
            if not path.is_file():  # Opening a pipe would wait for ever.
                raise Problem(1, "this is not a regular file")
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
        except Outside:
            raise Problem(1, "the file is a link that leaves the repo") from None
        except OSError as error:
            raise Problem(1, f"the file cannot be read ({error.strerror})") from None
        if len(content) > MAX_FILE_BYTES:
            raise Problem(1, f"the file is larger than {MAX_FILE_BYTES // 1024} KiB")
        return decoded(content)


def _is_clutter(name: str) -> bool:
    return name.startswith(".") or name.partition(".")[0].lower() == "readme"
