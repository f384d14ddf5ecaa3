"""`crabfleet backup`, `restore`, `move` and `rotate-key`, up to where they need Django."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from admin_policy.datadir import DataDir
from crabfleet.installation import manage
from crabfleet.platforms import CannotRun
from sessions.host.removal import remove_folder
from sessions.wire import unix

BESIDE_A_NEW_DISK = {"lost+found"}


def back_up(data: DataDir, target: Path) -> str:
    """The file gets its name only once it is whole."""
    _require_fleet(data)
    target = target.expanduser().resolve()
    if target.is_dir():
        target /= f"crabfleet-{datetime.now(UTC):%Y%m%dT%H%M%SZ}.zip"
    if target.exists():
        raise CannotRun(f"{target} exists, and is not overwritten. Choose another name.")
    if target.is_relative_to(data.root):
        raise CannotRun(f"Keep a backup outside the data directory, {data.root}.")
    with _explaining(f"Cannot write {target}"):
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        try:
            contents = manage(data, "write_backup", draft)
            os.fsync(descriptor)
            Path(draft).rename(target)
        finally:
            os.close(descriptor)
            Path(draft).unlink(missing_ok=True)
    return f"{contents}size: {target.stat().st_size / 1e6:,.1f} MB\nbackup: {target}"


def restore(data: DataDir, source: Path) -> str:
    source = source.expanduser().resolve()
    with _explaining(f"Cannot read {source}"):
        source.open("rb").close()
    with _explaining(f"Cannot use {data.root} for data"):
        if _contents(data):
            raise CannotRun(
                f"{data.root} is not empty, and nothing is overwritten. "
                "Move it aside, or choose another --data-dir."
            )
        data.create()
    with _while_stopped(data):
        try:
            news = manage(data, "read_backup", str(source))
        except BaseException:
            for path in _contents(data):
                remove_folder(path)
            raise
    return f"{news}Start it with `crabfleet up`, once the server that it came from has stopped."


def move(data: DataDir) -> str:
    _require_fleet(data)
    with _while_stopped(data):
        return f"{manage(data, 'move_out')}From now on, start Crabfleet with these same settings."


def rotate_key(data: DataDir) -> str:
    _require_fleet(data)
    with _alone(data, "rotation.lock", "The key is being rotated already."):
        return manage(data, "rotate_key").rstrip()


def _require_fleet(data: DataDir) -> None:
    with _explaining(f"Cannot use {data.root}"):
        if not (data.root / "secrets").is_dir():
            raise CannotRun(f"Crabfleet has never run on {data.root}.")
    # Whatever root made in there would be of no use to the server.
    if (owner := data.root.stat().st_uid) != os.geteuid():
        raise CannotRun(f"Run this as the user who owns {data.root}, whose id is {owner}.")


def _contents(data: DataDir) -> list[Path]:
    paths = data.root.iterdir() if data.root.exists() else []
    return [path for path in paths if path.name not in BESIDE_A_NEW_DISK]


@contextmanager
def _while_stopped(data: DataDir) -> Iterator[None]:
    running = f"Crabfleet is running on {data.root}. Stop the server first; its sessions carry on."
    with _alone(data, "up.lock", running):
        yield


@contextmanager
def _alone(data: DataDir, name: str, refusal: str) -> Iterator[None]:
    if (lock := unix.try_lock(data.run_file(name))) is None:
        raise CannotRun(refusal)
    try:
        unix.sign_lock(lock)
        yield
    finally:
        os.close(lock)


@contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CannotRun(f"{what}: {error.strerror}.") from error
