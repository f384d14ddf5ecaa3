"""Git LFS objects, between upstream and the bare repositories that Crabfleet owns."""

import hashlib
import shutil
import tempfile
from pathlib import Path
from typing import IO

from admin_policy.git import GitError, Remote, git, start_git


def path_of(repository: Path, oid: str) -> Path:
    return repository / "lfs/objects" / oid[:2] / oid[2:4] / oid


def keep(repository: Path, content: IO[bytes]) -> str:
    """It comes from a sandbox, so it is stored under the name that its bytes give it."""
    with tempfile.NamedTemporaryFile(dir=repository) as draft:
        shutil.copyfileobj(content, draft)
        draft.flush()
        with Path(draft.name).open("rb") as written:
            oid = hashlib.file_digest(written, "sha256").hexdigest()
        if not (path := path_of(repository, oid)).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.hardlink_to(draft.name)
    return oid


def unpack(repository: Path, ref: str) -> None:
    """Store the objects that a saved bundle carried as the blobs of this ref, if any."""
    if not git("for-each-ref", ref, repository=repository):
        return
    for entry in git("ls-tree", ref, repository=repository).splitlines():
        with start_git("cat-file", "blob", entry.split()[2], repository=repository) as blob:
            assert blob.stdout
            keep(repository, blob.stdout)


def download(mirror: Path, remote: Remote, oid: str, size: str) -> Path:
    if not (path := path_of(mirror, oid)).exists() and size.isdecimal():
        pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n"
        remote.lfs("smudge", stdin=pointer, repository=mirror)
    if not path.exists():
        raise GitError("it has no such LFS object")
    return path


def upload(repository: Path, remote: Remote) -> None:
    """Before a push, or upstream would get pointers to nothing. Those it has are passed over."""
    oids = [path.name for path in repository.glob("lfs/objects/*/*/*")]
    for start in range(0, len(oids), 1000):
        batch = oids[start : start + 1000]
        remote.lfs("push", "--object-id", "origin", *batch, repository=repository)
