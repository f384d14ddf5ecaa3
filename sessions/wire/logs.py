"""How every process of the server logs: as text or JSON, with its context, and with no secrets."""

import json
import logging
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

from admin_policy.datadir import DataDir
from admin_policy.text import printable
from sessions.wire import redaction

FORMAT_VARIABLE, FORMATS = "CRABFLEET_LOG_FORMAT", ["text", "json"]
LEVEL_VARIABLE, LEVELS = "CRABFLEET_LOG_LEVEL", ["debug", "info", "warning", "error"]
PROCESS_VARIABLE = "CRABFLEET_PROCESS"
OUR_PACKAGES = ["crabfleet", "cards", "relays", "sessions", "admin_policy"]
MAX_FILE_BYTES, MAX_TEXT = 20 * 1024 * 1024, 32 * 1024
SHORTEST_SECRET = 8
SESSION_KEY = re.compile(r"\bIS-\d{1,12}\b")
SECRET_IN_PATH = re.compile(r"(?<=/link/)[^\s/]+|(?<=[?&]ticket=)[^\s&]+")
PASSWORD_IN_URL = re.compile(r"(?<=://)[^\s/:@]{0,200}:([^\s/]{1,200})(?=@)")
JOURNAL_PRIORITIES = {"DEBUG": 7, "INFO": 6, "WARNING": 4, "ERROR": 3, "CRITICAL": 2}

context: ContextVar[Mapping[str, str]] = ContextVar("log context")


def configure(data: DataDir) -> None:
    """Libraries say only what is wrong: at lower levels they quote addresses and arguments."""
    handler = BoundedHandler(data.root / "logs")
    handler.setFormatter(Formatter(_setting(FORMAT_VARIABLE) == "json", _known_secrets(data)))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    level = _setting(LEVEL_VARIABLE)
    for name in OUR_PACKAGES:
        logging.getLogger(name).setLevel(level.upper() if level in LEVELS else logging.WARNING)


@contextmanager
def about(**facts: str) -> Iterator[None]:
    """Whatever is logged inside this carries these facts."""
    token = context.set({**context.get({}), **facts})
    try:
        yield
    finally:
        context.reset(token)


def goes_to_journal() -> bool:
    """The variable alone proves nothing, since a service's children inherit it."""
    stderr = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stderr.st_dev}:{stderr.st_ino}"


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool, secrets: set[str]) -> None:
        super().__init__()
        self._as_json, self._secrets = as_json, sorted(secrets, key=len, reverse=True)
        self._for_journal = goes_to_journal()

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        message = self._safe(record.getMessage())
        failure = self._safe(self.formatException(record.exc_info)) if record.exc_info else ""
        facts = {**context.get({}), **getattr(record, "facts", {})}
        if named := SESSION_KEY.search(message):
            facts.setdefault("session_id", named[0])
        if self._as_json:
            source = {"process": os.environ.get(PROCESS_VARIABLE, ""), "logger": record.name}
            entry = {"time": time, "level": record.levelname.lower(), **source, "message": message}
            text = json.dumps(entry | facts | ({"exception": failure} if failure else {}))
        else:
            shown = "".join(f" {name}={value}" for name, value in facts.items())
            text = f"{time} {record.levelname} {record.name} {message}{shown}\n{failure}"
            text = printable(text).rstrip().replace("\n", "\n  ")  # No text can pose as an entry.
        if self._for_journal:
            return re.sub("(?m)^", f"<{JOURNAL_PRIORITIES.get(record.levelname, 6)}>", text)
        return text

    def _safe(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[credential]")
        if len(text) > MAX_TEXT:
            text = f"{text[: MAX_TEXT // 2]}…{text[-MAX_TEXT // 2 :]}"
        for pattern in (SECRET_IN_PATH, PASSWORD_IN_URL):
            text = pattern.sub("[credential]", text)
        return str(redaction.redact_json(text))


class BoundedHandler(logging.Handler):
    """Writes to standard error. If that is one of our log files, it keeps the file small."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._folder = folder

    def emit(self, record: logging.LogRecord) -> None:
        try:
            line = f"{self.format(record)}\n".encode(errors="replace")
        except Exception:
            self.handleError(record)
            return
        with suppress(OSError):  # A full disk must not fail the work that is being logged.
            if os.fstat(2).st_size > MAX_FILE_BYTES:
                self._rotate(Path("/proc/self/fd/2").readlink())
            os.write(2, line)

    def _rotate(self, path: Path) -> None:
        """Copied and emptied, not renamed, because other processes may be appending to it."""
        if path.parent == self._folder:
            try:
                shutil.copyfile(path, f"{path}.1")
            finally:
                os.ftruncate(2, 0)


def _setting(name: str) -> str:
    return os.environ.get(name, "").strip().lower()


def _known_secrets(data: DataDir) -> set[str]:
    """Those that have no shape to be recognised by."""
    found = set(data.encryption_keys())
    for path in data.root.glob("secrets/*"):
        with suppress(OSError, ValueError):  # Another process's draft comes and goes.
            found.add(path.read_text())
    for name, value in os.environ.items():
        found.update([value] if redaction.SECRET_KEY.search(name) else [])
        found.update(PASSWORD_IN_URL.findall(value))
    return {secret for secret in map(str.strip, found) if len(secret) >= SHORTEST_SECRET}
