"""What a host and a keeper tell each other. None of it is secret.

A keeper may be older than its host, so every new field needs a default.
"""

from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

Message = TypeVar("Message", bound="DataclassInstance")

Phase = Literal["starting", "setting_up", "unattended", "interactive", "saving", "checking"]
Activity = Literal["working", "needs_input", "idle", "paused"]
Ending = Literal["finished", "failed", "stopped"]
Breached = Literal["", "memory", "processes", "disk", "time"]
UNLIMITED = 10**9


@dataclass(frozen=True)
class Job:
    session_id: str
    workspace: str
    mirror: str = ""
    base_branch: str = ""
    """Empty until the host has looked up the repo's default branch."""
    work_branch: str = ""
    commit_message: str = ""
    author_name: str = ""
    author_email: str = ""
    prompt: str = ""
    command: str = ""
    """What to run on the terminal. With none, the agent works on the prompt unattended."""
    agent: str = "codex"
    model: str = ""
    thread_id: str = ""
    base_commit: str = ""
    usual_branch: str = ""
    """The default branch, for a repo whose HEAD does not say."""
    start_ref: str = ""
    """A pull request's head, to start from in place of the base branch's tip."""
    images: list[str] = field(default_factory=list)
    """Paths in the sandbox."""
    setup: list[str] = field(default_factory=list)
    validation: list[str] = field(default_factory=list)
    review_prompt: str = ""
    memory_mb: int = UNLIMITED
    processes: int = UNLIMITED
    disk_mb: int = UNLIMITED
    lifetime_seconds: float = UNLIMITED
    idle_seconds: float = UNLIMITED
    profile: dict[str, str] = field(default_factory=dict)
    """The fields of a CommandAgent, if the agent is not one of ours."""
    environment: dict[str, str] = field(default_factory=dict)
    toolchains: list[str] = field(default_factory=list)
    """Folders and programs of the machine's, which are mounted at the same paths."""
    cache: str = ""
    """Names the package cache, which one person's sessions in one repo share."""
    origin: str = ""
    source: Literal["sandbox", "runner", "adapter"] = "sandbox"
    """Where its terminal is. For the last two there is no workspace on this machine."""
    elapsed: float = 0
    """Seconds of the session that went by under earlier keepers."""
    git_aliases: dict[str, str] = field(default_factory=dict)
    """Addresses of repos, and those at which the gateway serves them."""
    read_only: bool = False
    """The agent cannot change the checkout. Its home, and so its conversation, is kept."""
    only_checks: bool = False
    """No agent runs."""
    sources: list[dict[str, str]] = field(default_factory=list)
    """Saved work, each a `workspace`, `commit` and `name`: one to start from, others to merge."""
    measure: str = ""
    """A command whose last line of output is wanted."""
    cautious: bool = False
    reviewer: str = ""
    """The agent that gets `review_prompt`, if not the job's own."""
    reviewer_model: str = ""
    image: str = ""
    """The container image to work in: its name in a registry, or the path of an archive."""
    image_revision: int = 0
    """A copy that was pulled for another revision is not used."""


@dataclass(frozen=True)
class Steering:
    """What people want of a job now. Reading the same one twice changes nothing."""

    stop: bool = False
    handovers: int = 0
    """Rises with each take-over and each hand-back, so it is odd while a person drives."""
    message: str = ""
    """What to tell the agent on the latest hand-back."""
    extensions: int = 0

    @property
    def taken_over(self) -> bool:
        return self.handovers % 2 == 1


@dataclass(frozen=True)
class Status:
    phase: Phase = "starting"
    activity: Activity = "working"
    last_line: str = ""
    thread_id: str = ""
    quiet: bool = False
    """An unattended agent has printed nothing for a long time."""
    memory_mb: int = 0
    processes: int = 0
    disk_mb: int = 0
    expires_at: int = 0
    expiring: bool = False
    ports: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    reason: str = ""
    summary: str = ""
    thread_id: str = ""
    note: str = ""
    """What the workspace holds besides the saved work."""
    validation: Literal["", "passed", "failed"] = ""
    validation_log: str = ""
    review: str = ""
    breached: Breached = ""
    conflicts: list[str] = field(default_factory=list)
    """The names of the sources that could not be merged."""
    measured: str = ""
    asked: list[str] = field(default_factory=list)
    """The commands that a cautious agent was refused."""
    thread_is_lost: bool = False
    """The agent could not open its conversation, as after a full disk."""


def load(kind: type[Message], values: dict[str, Any]) -> Message:
    """Build a message from JSON, passing over fields that a newer version added."""
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})
