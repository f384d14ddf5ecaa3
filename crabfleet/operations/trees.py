"""Folders as tar streams. A sandbox may be changing one as it is read, or have planted links.

So every file is opened through its folder's descriptor, and no link is ever followed.
"""

import errno
import os
import re
import shutil
import stat
import tarfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import IO

from sessions.host.bubblewrap import sandbox_owner

SANDBOXES_OWN = re.compile(r"workspaces/[^/]+/(checkout|home)(/|$)")
GITS_LOCK = re.compile(r"(apps|mirrors|workspaces/[^/]+/saved\.git)/.*\.lock$")
# Git writes objects and then refs, and packs loose refs. Read the other way round, a repository
# that is in use has every object that its refs name.
READ_LAST = {"packed-refs": 1, "objects": 2, "lfs": 2}
CHANGED_UNDER_US = (errno.ENOENT, errno.ELOOP, errno.ENOTDIR, errno.EINVAL, errno.ENXIO)
READING = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
MAX_DEPTH, MAX_PATH, MAX_LISTINGS = 200, 3000, 3
CHUNK, LARGE = 1024 * 1024, 1024**3


class Packer:
    def __init__(self, output: IO[bytes], leave_out: Callable[[str, str], None]) -> None:
        """`leave_out` is told the name of a sandbox's file that cannot be copied, and why."""
        self._output, self._leave_out = output, leave_out

    def pack(self, root: Path, folder: str) -> None:
        with suppress(FileNotFoundError):  # It has just been discarded.
            self._add_folder(os.open(root / folder, os.O_RDONLY | os.O_DIRECTORY), folder)
        self._output.write(bytes(2 * tarfile.BLOCKSIZE))

    def _add_folder(self, folder: int, path: str) -> None:
        try:
            self._add_header(path, os.fstat(folder), tarfile.DIRTYPE)
            seen: set[str] = set()
            for _ in range(MAX_LISTINGS):  # What has gone may be back under another name.
                entries = [entry for entry in os.scandir(folder) if entry.name not in seen]
                found = [
                    entry.name
                    for entry in sorted(entries, key=_order)
                    if self._add(folder, entry.name, f"{path}/{entry.name}")
                ]
                seen.update(found)
                if len(found) == len(entries):
                    break
        finally:
            os.close(folder)

    def _add(self, folder: int, name: str, path: str) -> bool:
        """False if it has gone, or has become something else."""
        if GITS_LOCK.match(path):
            return True
        try:
            facts = os.stat(name, dir_fd=folder, follow_symlinks=False)
            if path.count("/") > MAX_DEPTH or len(os.fsencode(path)) > MAX_PATH:
                raise OSError(errno.ENAMETOOLONG, "Its path is too long")
            if facts.st_size > max(LARGE, 100 * 512 * facts.st_blocks):
                raise OSError(errno.EFBIG, "It is huge, and nearly all holes")
            target = os.readlink(name, dir_fd=folder) if stat.S_ISLNK(facts.st_mode) else ""
            has_content = stat.S_ISDIR(facts.st_mode) or stat.S_ISREG(facts.st_mode)
            opened = os.open(name, READING, dir_fd=folder) if has_content else None
        except OSError as error:
            if error.errno in CHANGED_UNDER_US:
                return False
            if not SANDBOXES_OWN.match(path):
                raise OSError(error.errno, error.strerror, path) from error
            self._leave_out(path, str(error.strerror))
            return True
        if opened is None:  # Sockets and pipes mean nothing without their processes.
            if target:
                self._add_header(path, facts, tarfile.SYMTYPE, target=target)
        elif stat.S_IFMT(os.fstat(opened).st_mode) != stat.S_IFMT(facts.st_mode):
            os.close(opened)
            return False
        elif stat.S_ISDIR(facts.st_mode):
            self._add_folder(opened, path)
        else:
            self._add_file(opened, path)
        return True

    def _add_file(self, descriptor: int, path: str) -> None:
        with open(descriptor, "rb", buffering=0) as file:
            facts = os.fstat(descriptor)
            self._add_header(path, facts, tarfile.REGTYPE, size=facts.st_size)
            left = facts.st_size
            while left and (chunk := file.read(min(left, CHUNK))):
                left -= self._output.write(chunk)
        while left:  # It has shrunk, and the header is already written.
            left -= self._output.write(bytes(min(left, CHUNK)))
        self._output.write(bytes(-facts.st_size % tarfile.BLOCKSIZE))

    def _add_header(
        self, path: str, facts: os.stat_result, kind: bytes, size: int = 0, target: str = ""
    ) -> None:
        header = tarfile.TarInfo(path)
        header.type, header.size, header.linkname = kind, size, target
        header.mode, header.mtime = facts.st_mode & 0o777, int(facts.st_mtime)
        self._output.write(header.tobuf(tarfile.GNU_FORMAT, "utf-8"))


def _order(entry: os.DirEntry[str]) -> tuple[int, bool, str]:
    """Files come before folders, since a marker vouches for the folder beside it."""
    return READ_LAST.get(entry.name, 0), entry.is_dir(follow_symlinks=False), entry.name


def unpack(stream: IO[bytes], root: Path, folder: str) -> None:
    """Makes a new `folder`. Nothing is written except straight into a folder that was made here."""
    made: dict[PurePosixPath, tarfile.TarInfo] = {}
    owner = sandbox_owner()
    with tarfile.open(fileobj=stream, mode="r:", encoding="utf-8") as tar:
        for member in tar:
            name = PurePosixPath(member.name)
            if ".." in name.parts or not (name.parent in made or member.name == folder):
                raise tarfile.TarError(f"{member.name!r} is outside {folder}")
            path = root / name
            if member.isdir():
                path.mkdir()
                made[name] = member
            elif member.issym():
                path.symlink_to(member.linkname)
            elif member.isreg() and (content := tar.extractfile(member)):
                with path.open("xb") as file:
                    shutil.copyfileobj(content, file)
                _set_facts(path, member)
            else:
                raise tarfile.TarError(f"{member.name!r} is no file, folder or link")
            if SANDBOXES_OWN.match(member.name):
                os.lchown(path, *owner)
    for name, member in reversed(made.items()):  # Last, since a folder may be read-only.
        _set_facts(root / name, member)


def _set_facts(path: Path, member: tarfile.TarInfo) -> None:
    path.chmod(member.mode & 0o777)
    os.utime(path, (member.mtime, member.mtime))
