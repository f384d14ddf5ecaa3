"""Where a host keeps its sessions, workspaces and mirrors inside the data directory."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from admin_policy.datadir import DataDir, write_atomically
from sessions.wire.job import Message, load

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


class SessionFiles:
    """One session's folder. It exists from the first order until web has the final report."""

    def __init__(self, data: DataDir, session_id: str) -> None:
        self.session_id = session_id
        self.root = root = data.folder("sessions") / session_id
        self.job = root / "job.json"
        self.steering = root / "steering.json"
        self.lock = root / "keeper.lock"
        self.log = root / "keeper.log"
        self.viewers_socket = root / "viewers.sock"
        self.control_socket = root / "control.sock"
        self.runner_socket = root / "runner.sock"
        self.door = root / "door.sock"
        """Where the guest takes errands."""
        self.etc = root / "etc"
        self.guest = root / "guest"
        self.started = root / "started"
        """Made just before the job runs: a keeper that finds it only saves the work."""
        self.thread = root / "thread"
        self.bundle = root / "work.bundle"
        self.screen = root / "screen"
        self.dialogue = root / "dialogue.md"
        self.recording = root / "recording"
        """Chapters that web does not have yet."""
        self.unsaved_outcome = root / "unsaved-outcome.json"
        self.saved_outcome = root / "saved-outcome.json"
        self.spending = root / "spending.jsonl"
        self.limit = root / "limit.json"
        self.refusals = root / "refusals.txt"
        self.pushed = root / "pushed"
        self.outcome = root / "outcome.json"
        self.report = root / "report.json"


class WorkspaceFiles:
    """A checkout and its home. Follow-ups reuse them, so they outlast any one session."""

    def __init__(self, data: DataDir, workspace: str) -> None:
        self.root = root = data.folder("workspaces") / workspace
        self.checkout = root / "checkout"
        self.home = root / "home"
        self.base_commit = root / "base-commit"
        """Written once the checkout is complete."""
        self.completed = root / "completed"
        """Its submodules and large files have been fetched."""
        self.set_up = root / "set-up"
        self.repository = root / "saved.git"
        """The work saved from the checkout. No sandbox can reach it."""


@dataclass(frozen=True)
class HostFiles:
    data: DataDir

    @property
    def lock(self) -> Path:
        return self.data.run_file("host.lock")

    @property
    def socket(self) -> Path:
        return self.data.run_file("host.sock")

    @property
    def web_socket(self) -> Path:
        return self.data.run_file("web.sock")

    @property
    def certificate_authority(self) -> Path:
        return self.data.folder("secrets") / "gateway-ca.pem"

    @property
    def agents(self) -> Path:
        folder = self.data.folder("agents").resolve()
        folder.chmod(0o755)  # Sandboxes may run as another user.
        return folder

    @property
    def caches(self) -> Path:
        return self.data.folder("caches")

    @property
    def prepared(self) -> Path:
        return self.data.folder("prepared")

    def mirror(self, name: str) -> Path:
        return self.data.folder("mirrors") / f"{name}.git"

    def session_ids(self) -> list[str]:
        return sorted(path.name for path in self.data.folder("sessions").glob("IS-*"))


def write_message(path: Path, message: "DataclassInstance") -> None:
    write_atomically(path, json.dumps(asdict(message)).encode())


def read_message(path: Path, kind: type[Message]) -> Message:
    return load(kind, json.loads(path.read_bytes()))
