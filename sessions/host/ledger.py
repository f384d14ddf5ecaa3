"""What the gateway has noted about a session, kept on disk until web has it."""

from collections.abc import Callable
from typing import Any

from admin_policy.datadir import write_atomically
from sessions.host.paths import SessionFiles
from sessions.wire.reports import Limit, Spending

MAX_REFUSALS = 50


class Ledger:
    def __init__(self, files: SessionFiles, changed: Callable[[], None] = lambda: None) -> None:
        self._files = files
        self._changed = changed
        self._unwritten: list[Spending] = []

    def note_spending(self, spending: Spending) -> None:
        try:
            with self._files.spending.open("a") as file:
                file.write(f"\n{spending.model_dump_json()}\n")
        except OSError:
            self._unwritten.append(spending)
        self._files.limit.unlink(missing_ok=True)  # The provider is answering again.
        self._changed()

    def note_limit(self, limit: Limit) -> None:
        write_atomically(self._files.limit, limit.model_dump_json().encode())
        self._changed()

    def note_refusal(self, reason: str) -> None:
        known = self._refusals()
        if reason not in known and len(known) < MAX_REFUSALS:
            write_atomically(self._files.refusals, "\n".join([*known, reason]).encode())

    def note_push(self, commit: str) -> None:
        write_atomically(self._files.pushed, commit.encode())

    def findings(self) -> dict[str, Any]:
        """The fields of a report that say the same however often they are sent."""
        limit, pushed = self._files.limit, self._files.pushed
        return {
            "limit": Limit.model_validate_json(limit.read_bytes()) if limit.exists() else None,
            "pushed": pushed.read_text() if pushed.exists() else None,
            "refusals": self._refusals(),
        }

    def _refusals(self) -> list[str]:
        path = self._files.refusals
        return path.read_text().split("\n") if path.exists() else []

    def spending(self, offset: int = 0) -> tuple[list[Spending], int]:
        """The entries from this offset on, and the offset after them."""
        written, offset = self._written_spending(offset)
        unwritten, self._unwritten = self._unwritten, []  # The disk was full.
        return written + unwritten, offset

    def _written_spending(self, offset: int) -> tuple[list[Spending], int]:
        if not self._files.spending.exists():
            return [], 0
        with self._files.spending.open("rb") as file:
            file.seek(offset)
            # A crash can leave half a line.
            lines = [line for line in file.read().split(b"\n") if line.endswith(b"}")]
            return [Spending.model_validate_json(line) for line in lines], file.tell()
