"""What a host and a keeper need from an agent. The docstrings are the contract."""

import json
import re
import shlex
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from sessions.agents.packages import Package
from sessions.agents.providers import Provider
from sessions.wire.places import REPORT, guest_program

THREAD_ID = re.compile(r"[0-9a-f][0-9a-f-]{7,63}")
CAUTION = guest_program("caution")


@dataclass
class Turn:
    """What an unattended agent has reported so far. All of it is untrusted."""

    thread_id: str = ""
    resumable: bool = False
    """The thread holds the prompt, so another process could continue it."""
    summary: str = ""
    unsaid: str = ""
    """The start of a message that arrives in pieces."""
    completed: bool = False
    error: str = ""

    def note_thread(self, thread_id: str) -> None:
        if THREAD_ID.fullmatch(thread_id):
            self.thread_id = thread_id


@dataclass(frozen=True)
class Setup:
    """What a person has chosen for their agents."""

    model: str = ""
    effort: str = ""
    instructions: str = ""
    mcp_servers: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each has a `url`, or else a `command` with `args` and `env`."""
    providers: list[str] = field(default_factory=list)
    """Those for which the gateway has a key."""
    lean: bool = False
    """It gets no sub-agents and no web search."""
    cautious: bool = False
    """Each call of a tool goes past sessions/guest/caution.py."""


class Agent(ABC):
    name: str
    label: str
    command: str
    """The command line that opens it for a person."""
    providers: list[Provider]
    """It needs a key for one of these."""
    package: Package | None = None
    """What `crabfleet agents install` fetches, unless the agent comes with Crabfleet."""
    skills_folder = "~/.agents/skills"

    def launcher(self) -> str:
        """The shell command that its name stands for in a sandbox, if it needs one."""
        return ""

    def files(self, setup: Setup) -> dict[str, str]:
        """Files under /etc or ~ that send it to the gateway and settle every first-run question."""
        return {}

    def opening(self, command: str, *, with_prompt: bool) -> str:
        """The shell script for a person's command line. A first message is in $1."""
        return f'{command} -- "$1"' if with_prompt else command

    def sign_of_readiness(self, command: str) -> str:
        """Text to wait for, if it shows its prompt before it can be trusted with a message."""
        return ""

    @abstractmethod
    def unattended(self, thread_id: str, images: list[str]) -> list[str]:
        """A command that takes its prompt on stdin, prints lines, and continues the thread."""

    def advising(self, model: str) -> list[str]:
        """As `unattended`, beside an author whose settings it shares. It starts no sub-agents."""
        return self.unattended("", [])

    @abstractmethod
    def resume_command(self, thread_id: str) -> str:
        """A command line that opens the thread for a person, or else a new one."""

    def with_images(self, prompt: str, images: list[str]) -> str:
        """The prompt for `unattended`."""
        return "\n\n".join([prompt, *(f"Attached image: {path}" for path in images)])

    @abstractmethod
    def read(self, line: bytes, turn: Turn) -> str:
        """Note a line that `unattended` printed, and return what the terminal should show."""


class JsonAgent(Agent):
    """One that prints an event on each line."""

    def read(self, line: bytes, turn: Turn) -> str:
        with suppress(ValueError, RecursionError):
            if isinstance(event := json.loads(line), dict):
                return self.narrate(event, turn)
        return ""

    @abstractmethod
    def narrate(self, event: dict[str, Any], turn: Turn) -> str: ...


def hook_settings(words: dict[str, str]) -> dict[str, Any]:
    """Hooks that report each event as a word that the keeper's ActivityWatch knows."""
    return {
        event: [{"hooks": [{"type": "command", "command": f"{REPORT} {word}"}]}]
        for event, word in words.items()
    }


def caution_hook(event: str, setup: Setup) -> dict[str, Any]:
    hook = {"type": "command", "command": shlex.join(CAUTION)}
    return {event: [{"hooks": [hook]}]} if setup.cautious else {}


def model_option(model: str) -> list[str]:
    return [f"--model={model}"] if model else []


def chosen(**settings: object) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value}


def plain_error(message: str) -> str:
    """Agents pass on a provider's JSON error whole; the sentence inside is enough."""
    with suppress(ValueError, RecursionError):
        match json.JSONDecoder().raw_decode(message, message.index("{"))[0]:
            case {"error": {"message": str(sentence)}} | {"message": str(sentence)}:
                return sentence
    return message
