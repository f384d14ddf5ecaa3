"""What a keeper needs from an agent. The docstrings are the contract."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol


@dataclass
class Turn:
    """What an unattended agent has reported so far. All of it is untrusted."""

    thread_id: str = ""
    resumable: bool = False
    """The thread holds the prompt, so another process could continue it."""
    summary: str = ""
    completed: bool = False
    error: str = ""


class Agent(Protocol):
    label: str
    resume_latest: str
    """A command line that opens the workspace's latest conversation, or else a new one."""

    def installation(self) -> Path:
        """The directory of its programs on the host. Sandboxes see it at `home`."""

    @property
    def home(self) -> str:
        """Where sandboxes see the installation."""

    def search_path(self) -> list[str]:
        """Directories to put on a sandbox's PATH."""

    def environment(self) -> dict[str, str]:
        """Variables that it needs. Keys are placeholders: the gateway adds the real ones."""

    def system_files(self, *, gateway: str, workspace: str, model: str) -> dict[str, str]:
        """Files under /etc that send it to the gateway and settle every first-run question."""

    def unattended(self, thread_id: str, images: list[str]) -> list[str]:
        """A command that takes its prompt on stdin, prints JSON lines, and continues the thread."""

    def interactive(self, thread_id: str) -> list[str]:
        """A command that opens the thread in the agent's own interface."""

    def recall(self, thread_id: str) -> list[str]:
        """A command that prints an event from which `narrate` learns the thread's last message."""

    def narrate(self, event: dict[str, Any], turn: Turn) -> str:
        """Note one of its JSON events in `turn`, and return what the terminal should show."""
