"""What was said to an agent and by it, as its hooks report. A full-screen agent's terminal
keeps none of that once it has scrolled away."""

import json
from contextlib import suppress
from pathlib import Path

from admin_policy.text import printable, shorten
from sessions.agents.base import THREAD_ID

LONGEST_MESSAGE = 32_000
MAX_BYTES = 2 * 1024 * 1024
FULL = "(The rest is past the size limit.)\n"


class Dialogue:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._size = 0
        self.last_answer = ""

    def note(self, word: bytes, facts: bytes) -> str:
        """Returns the thread that it was said in, if the hook names one."""
        with suppress(ValueError, RecursionError):
            match word, hook := json.loads(facts):
                case b"asked", {"prompt": str(text)}:
                    self._add("Asked", text)
                case _, {"last_assistant_message": str(text)} | {"prompt_response": str(text)}:
                    self.last_answer = self._add("Answered", text)
            match hook:
                case {"session_id": str(thread)} if THREAD_ID.fullmatch(thread):
                    return thread
        return ""

    def text(self) -> str:
        return self._path.read_text() if self._path.exists() else ""

    def _add(self, heading: str, message: str) -> str:
        text = shorten(printable(message).strip(), LONGEST_MESSAGE)
        if text and self._size < MAX_BYTES:
            quoted = "".join(f"> {line}".rstrip() + "\n" for line in text.split("\n"))
            self._size += len(quoted.encode())
            with suppress(OSError), self._path.open("a") as file:
                file.write(f"{heading}:\n\n{quoted}\n{FULL if self._size >= MAX_BYTES else ''}")
        return text
