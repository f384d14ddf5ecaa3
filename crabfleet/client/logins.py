import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import typer

from admin_policy.datadir import write_atomically
from crabfleet.client.errors import Failure


@dataclass
class Logins:
    """The tokens that `crabfleet login` has collected, by server, the latest last."""

    tokens: dict[str, str]

    @staticmethod
    def path() -> Path:
        return Path(typer.get_app_dir("crabfleet")) / "logins.json"

    @classmethod
    def load(cls) -> Self:
        try:
            return cls({url: str(token) for url, token in json.loads(cls._read()).items()})
        except (OSError, ValueError, AttributeError) as error:
            raise Failure(f"Cannot read {cls.path()}. Remove it, and sign in again.") from error

    @classmethod
    def _read(cls) -> bytes:
        return cls.path().read_bytes() if cls.path().exists() else b"{}"

    @property
    def latest(self) -> str:
        return next(reversed(self.tokens), "")

    def store(self, url: str, token: str | None) -> None:
        self.tokens.pop(url, None)
        if token:
            self.tokens[url] = token
        self.path().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(self.path(), json.dumps(self.tokens, indent=2).encode())
