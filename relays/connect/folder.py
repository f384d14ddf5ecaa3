"""The shared folder. Nothing in it is ever deleted or overwritten."""

import os
import secrets
import stat
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path, PureWindowsPath

from relays.rfb import folder_messages
from relays.rfb.folder_messages import Entry, Request
from relays.rfb.protocol import LONGEST_CHUNK, FolderOp

LARGEST_FILE = 512 * 1024 * 1024
MOST_ENTRIES = 1024
PARTIAL = ".crabfleet-upload-"
OUTSIDE = "That path is outside the shared folder."

_naming = threading.Lock()  # Two viewers may finish uploads of one name together.


class FolderError(Exception):
    pass


class Upload:
    """Written under a hidden name, so that the file appears whole or not at all."""

    def __init__(self, request: Request, target: Path) -> None:
        self.id, self.path, self.remaining = request.id, request.path, request.size
        self.partial = target.with_name(PARTIAL + secrets.token_hex(8))
        self.file = self.partial.open("xb")

    def discard(self) -> None:
        with suppress(OSError):  # A full disk fails the last flush too.
            self.file.close()
        self.partial.unlink(missing_ok=True)


class FolderSession:
    """One viewer's use of the folder."""

    def __init__(self, root: Path) -> None:
        self._root = root.resolve()
        self._upload: Upload | None = None
        self._busy = threading.Lock()

    def answer(self, request: Request, writable: bool) -> bytes:
        with self._busy:
            return self._answer(request, writable)

    def close(self) -> None:
        with self._busy:
            self._abort_upload()

    def _answer(self, request: Request, writable: bool) -> bytes:
        try:
            if request.op == FolderOp.LIST:
                entries = islice(self._entries(self._inside(request.path)), MOST_ENTRIES)
                return folder_messages.listing(request, list(entries))
            if request.op == FolderOp.READ:
                return self._read(request)
            self._write(request, writable)
            return folder_messages.done(request)
        except (FolderError, OSError) as error:
            if self._upload and self._upload.id == request.id:
                self._abort_upload()
            # An OSError's own text would give away where the folder is.
            reason = f"{error.strerror}." if isinstance(error, OSError) else str(error)
            return folder_messages.error(request, reason)

    def _abort_upload(self) -> None:
        upload, self._upload = self._upload, None
        if upload:
            upload.discard()

    def _inside(self, path: str) -> Path:
        # Checked before it is resolved: on Windows, that would contact a \\server in the path.
        windows = PureWindowsPath(path)
        is_device = os.name == "nt" and (":" in path or windows.is_reserved())
        if "\0" in path or windows.root or ".." in windows.parts or is_device:
            raise FolderError(OUTSIDE)
        wanted = self._root / path
        # Before any error that would tell what does or does not exist out there.
        if not Path(os.path.realpath(wanted)).is_relative_to(self._root):
            raise FolderError(OUTSIDE)
        try:
            resolved = Path(os.path.realpath(wanted, strict=True))
        except FileNotFoundError:
            if wanted == self._root:
                raise FolderError("The shared folder is gone.") from None
            resolved = Path(os.path.realpath(wanted.parent, strict=True)) / wanted.name
            if resolved.is_symlink():
                raise FolderError("That link leads nowhere.") from None
        if not resolved.is_relative_to(self._root) or resolved.name.startswith(PARTIAL):
            raise FolderError(OUTSIDE)
        return resolved

    def _entries(self, folder: Path) -> Iterator[Entry]:
        for path in sorted(folder.iterdir(), key=lambda each: each.name.casefold()):
            with suppress(FolderError, OSError):
                facts = self._inside(str(path.relative_to(self._root))).stat()
                is_folder = stat.S_ISDIR(facts.st_mode)
                if is_folder or stat.S_ISREG(facts.st_mode):
                    size, modified = 0 if is_folder else facts.st_size, facts.st_mtime_ns // 10**6
                    yield Entry(path.name, is_folder, size, max(0, modified))

    def _read(self, request: Request) -> bytes:
        path = self._inside(request.path)
        facts = path.lstat()
        if not stat.S_ISREG(facts.st_mode):
            raise FolderError("That is not a file.")
        _check_size(facts.st_size)
        with path.open("rb") as file:
            if not os.path.samestat(facts, os.fstat(file.fileno())):
                raise FolderError("The file was replaced while it was being opened.")
            file.seek(min(request.offset, facts.st_size))
            data = file.read(min(request.size, LONGEST_CHUNK))
        last = request.offset + len(data) >= facts.st_size
        return folder_messages.chunk(request, data, last=last)

    def _write(self, request: Request, writable: bool) -> None:
        upload = self._upload
        if request.op == FolderOp.ABORT_UPLOAD:
            self._abort_upload()
        elif not writable:
            raise FolderError("The folder is read-only.")
        elif request.op == FolderOp.MAKE_FOLDER:
            self._vacant(request.path).mkdir()
        elif request.op == FolderOp.BEGIN_UPLOAD:
            if upload:
                raise FolderError("Another upload is under way.")
            _check_size(request.size)
            self._upload = Upload(request, self._vacant(request.path))
        elif not upload or upload.id != request.id:
            raise FolderError("No such upload is under way.")
        elif request.op == FolderOp.CHUNK:
            if len(request.data) > upload.remaining:
                raise FolderError("The upload is longer than it said.")
            upload.remaining -= upload.file.write(request.data)
        else:
            self._finish(upload)

    def _finish(self, upload: Upload) -> None:
        if upload.remaining:
            raise FolderError("The upload is shorter than it said.")
        upload.file.flush()
        os.fsync(upload.file.fileno())
        upload.file.close()
        with _naming:
            upload.partial.rename(self._vacant(upload.path))
        self._upload = None

    def _vacant(self, path: str) -> Path:
        target = self._inside(path)
        if target.exists():
            raise FolderError("That name is already taken.")
        return target


def _check_size(size: int) -> None:
    if size > LARGEST_FILE:
        raise FolderError("Files may be 512 MiB at most.")
