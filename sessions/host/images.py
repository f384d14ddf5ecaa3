"""The images that this machine has pulled: a folder for each, which all its sessions share.

A folder's lock is shared by the keepers that use it, and held alone to fill or remove it.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from admin_policy.datadir import DataDir


class Image(NamedTuple):
    files: Path
    id: str
    environment: dict[str, str]


class ImageFolder:
    """Open on the folder until it is closed, or the process ends."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files = root / "files"
        self.description = root / "image.json"
        """Written once the files are complete."""
        root.mkdir(exist_ok=True)
        self._handle = os.open(root, os.O_RDONLY)

    def lock(self, *, alone: bool) -> bool:
        with suppress(BlockingIOError):
            fcntl.flock(self._handle, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
            return os.fstat(self._handle).st_nlink > 0  # Its last holder may have removed it.
        return False

    def close(self) -> None:
        os.close(self._handle)

    def image(self) -> Image:
        self.description.touch()  # An image is removed when it has not been used for long.
        return Image(self.files, **json.loads(self.description.read_bytes()))


def place_of(data: DataDir, *identity: object) -> Path:
    return data.folder("images") / hashlib.sha256(repr(identity).encode()).hexdigest()[:24]


def unused(data: DataDir, since: float) -> Iterator[Path]:
    """Old images, and what interrupted pulls left. Each is locked while it is yielded."""
    for folder in map(ImageFolder, data.folder("images").iterdir()):
        description = folder.description
        try:
            if folder.lock(alone=True) and not (
                description.exists() and description.stat().st_mtime >= since
            ):
                description.unlink(missing_ok=True)
                yield folder.root
        finally:
            folder.close()
