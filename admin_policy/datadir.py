"""The data directory: where everything is kept, and the secrets in it. Imports no Django."""

import json
import os
import secrets
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

DATA_DIR_VARIABLE = "CRABFLEET_DATA_DIR"
LOCAL_PREFIX = "crab_local_"
ADDRESS_VARIABLE = "CRABFLEET_MACHINE_ADDRESS"
BOOTSTRAP_VARIABLE = "CRABBOX_BOOTSTRAP_TOKEN"
ENCRYPTION_KEY_FILES = ("encryption-key", "retired-encryption-keys")


@dataclass(frozen=True)
class DataDir:
    root: Path

    @classmethod
    def locate(cls, chosen: Path | None = None) -> Self:
        """The chosen directory, else the one in the environment, else the user's default."""
        default = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share") / "crabfleet"
        root = Path(chosen or os.environ.get(DATA_DIR_VARIABLE) or default)
        return cls(root.expanduser().resolve())

    def create(self) -> Self:
        # This one mode keeps everything beneath it private, whatever the files' own modes.
        self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.root.chmod(0o700)
        return self

    def folder(self, name: str) -> Path:
        path = self.root / name
        path.mkdir(mode=0o700, exist_ok=True)
        return path

    def run_file(self, name: str) -> Path:
        """A lock, a socket or another file that only running processes need."""
        return self.folder("run") / name

    def secret(self, name: str) -> str:
        """The named secret, made on first use."""
        path = self.folder("secrets") / name
        if not path.exists():
            with tempfile.NamedTemporaryFile("w", dir=path.parent) as draft:
                draft.write(secrets.token_urlsafe(48))
                draft.flush()
                os.fsync(draft.fileno())
                # A link fails if another process got there first, so all agree on one value.
                with suppress(FileExistsError):
                    path.hardlink_to(draft.name)
        return path.read_text()

    def replace_secret(self, name: str, value: str) -> None:
        write_atomically(self.folder("secrets") / name, value.encode())
        folder = os.open(self.folder("secrets"), os.O_RDONLY)
        os.fsync(folder)  # A power cut must not take back a key that has been used.
        os.close(folder)

    def encryption_keys(self) -> list[str]:
        """The one that is kept here, then those that it has replaced. Read afresh on every use."""
        current, retired = (self.root / "secrets" / name for name in ENCRYPTION_KEY_FILES)
        keys = [current.read_text()] if current.exists() else []
        return keys + (json.loads(retired.read_bytes()) if retired.exists() else [])

    def replace_encryption_key(self, key: str) -> None:
        current, retired = ENCRYPTION_KEY_FILES
        self.replace_secret(retired, json.dumps(self.encryption_keys()))
        self.replace_secret(current, key)

    def machine_id(self) -> uuid.UUID:
        return uuid.uuid5(uuid.NAMESPACE_OID, self.secret("machine-id"))

    def local_token(self) -> str:
        """For the command line on the server's own machine."""
        return LOCAL_PREFIX + self.secret("local-token")

    def bootstrap_token(self) -> str:
        """Read afresh on every use, so that rotating it needs no restart."""
        return os.environ.get(BOOTSTRAP_VARIABLE, "").strip() or self.secret("bootstrap-token")


def write_atomically(path: Path, content: bytes) -> None:
    """Write a private file that readers see whole or not at all, even after a power cut."""
    with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".draft-", delete=False) as draft:
        draft.write(content)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(path)
