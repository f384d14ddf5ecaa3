"""What crab keeps in `~/.crab`, which every shell and the heartbeat share under one lock."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

from filelock import FileLock, Timeout

from admin_policy.datadir import write_atomically
from crabfleet.crab.errors import Refused
from sessions.manifests.names import repo_name
from sessions.manifests.replies import Place

LOCK_SECONDS = 10

Record = TypeVar("Record")


@dataclass
class State:
    stack: list[Place] = field(default_factory=list)
    watching: list[Place] = field(default_factory=list)
    following: list[Place] = field(default_factory=list)

    @property
    def places(self) -> list[Place]:
        return [*self.stack, *self.watching, *self.following]

    def place_for(self, name: str, path: str) -> Place:
        """A folder keeps one name for as long as it is known, and no two folders share one."""
        if known := next((place for place in self.places if place.path == path), None):
            return known
        taken = {place.name for place in self.places}
        names = [name, *(f"{name[:40]}-{number}" for number in range(2, len(taken) + 2))]
        return Place(next(each for each in names if each not in taken), path)


class Home:
    def __init__(self) -> None:
        self.folder = Path(os.environ.get("CRAB_HOME") or "~/.crab").expanduser().absolute()
        self.state_file = self.folder / "state.json"
        self.heartbeat_file = self.folder / "heartbeat.json"
        self._lock = FileLock(self.folder / "state.lock")

    def tick_file(self, place: Place) -> Path:
        return self.folder / f"tick-{repo_name(place.name)}.json"

    def watch_file(self, place: Place) -> Path:
        return self.folder / f"watch-{repo_name(place.name)}.json"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Readers take it too, since Windows cannot replace a file that is open."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=LOCK_SECONDS, poll_interval=0.005)
        except Timeout:
            raise Refused(f"another crab has held {self._lock.lock_file} too long") from None
        try:
            yield
        finally:
            self._lock.release()

    def state(self) -> State:
        try:
            return self._read(self.state_file, State) or State()
        except (ValueError, TypeError) as error:
            raise Refused(f"{self.state_file} is damaged ({error}); mend or delete it") from None

    @contextmanager
    def changing(self) -> Iterator[State]:
        with self.locked():
            state = self.state()
            yield state
            self.write(self.state_file, state)

    def record(self, path: Path, kind: type[Record]) -> Record | None:
        """A damaged record counts as missing, since the next beat writes it afresh."""
        with suppress(ValueError, TypeError):
            return self._read(path, kind)
        return None

    def write(self, path: Path, record: Any) -> None:
        with self.locked():
            write_atomically(path, json.dumps(asdict(record), indent=2).encode())

    def _read(self, path: Path, kind: type[Record]) -> Record | None:
        if not path.exists():
            return None
        with self.locked(), suppress(FileNotFoundError):
            record: Record = _built(kind, json.loads(path.read_bytes()))
            return record
        return None


def _built(kind: Any, value: Any) -> Any:
    # Pydantic does this, but takes longer to import than a whole command may.
    if get_origin(kind) is list and isinstance(value, list):
        return [_built(get_args(kind)[0], each) for each in value]
    if isinstance(kind, type) and is_dataclass(kind) and isinstance(value, dict):
        known = [each for each in fields(kind) if each.name in value]
        return kind(**{each.name: _built(each.type, value[each.name]) for each in known})
    if not isinstance(value, get_origin(kind) if get_origin(kind) is list else kind):
        raise TypeError(f"unexpected {type(value).__name__}")
    return value
