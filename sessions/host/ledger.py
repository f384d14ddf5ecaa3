"""What the gateway has noted about a session, kept on disk until web has it."""

from collections.abc import Callable

from admin_policy.datadir import write_atomically
from sessions.host.paths import SessionFiles
from sessions.wire.orders import Limit, Spending


class Ledger:
    def __init__(self, files: SessionFiles, changed: Callable[[], None] = lambda: None) -> None:
        self._files = files
        self._changed = changed

    def note_spending(self, spending: Spending) -> None:
        with self._files.spending.open("a") as file:
            file.write(f"\n{spending.model_dump_json()}\n")
        self._files.limit.unlink(missing_ok=True)  # The provider is answering again.
        self._changed()

    def note_limit(self, limit: Limit) -> None:
        write_atomically(self._files.limit, limit.model_dump_json().encode())
        self._changed()

    def spending(self, offset: int = 0) -> tuple[list[Spending], int]:
        """The entries from this offset on, and the offset after them."""
        if not self._files.spending.exists():
            return [], 0
        with self._files.spending.open("rb") as file:
            file.seek(offset)
            # A crash can leave half a line.
            lines = [line for line in file.read().split(b"\n") if line.endswith(b"}")]
            return [Spending.model_validate_json(line) for line in lines], file.tell()

    def limit(self) -> Limit | None:
        path = self._files.limit
        return Limit.model_validate_json(path.read_bytes()) if path.exists() else None
