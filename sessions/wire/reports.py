"""What a host tells web."""

from typing import Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, NonNegativeInt, TypeAdapter

from sessions.wire.job import Outcome, Status

BYTES_AS_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class ChangedFile(BaseModel):
    path: str
    old_path: str = ""
    status: Literal["added", "deleted", "modified", "renamed"]
    additions: int = 0
    deletions: int = 0
    binary: bool = False


class Changes(BaseModel):
    """The difference between a workspace's saved work and what upstream already has."""

    base_commit: str
    head_commit: str
    files: list[ChangedFile]
    """Only the first few thousand; the totals count all of them."""
    start_commit: str = ""
    """Where the workspace began. For a pull request, its author's commits come before that."""
    already_pushed: bool = False
    touches_ci: bool = False
    touches_workflow: bool = False
    file_count: int
    additions: int
    deletions: int


class Result(BaseModel):
    outcome: Outcome
    changes: Changes | None = None
    patch: str = ""
    screen: str = ""
    """Terminal bytes that redraw the last screen and its scrollback."""
    dialogue: str = ""
    """What was said to the agent and by it, as Markdown."""


class Spending(BaseModel):
    """One reply of the model's."""

    id: UUID
    time: float
    model: str
    input_tokens: NonNegativeInt
    cached_tokens: NonNegativeInt
    output_tokens: NonNegativeInt
    cache_write_tokens: NonNegativeInt = 0
    on_plan: bool = False


class Limit(BaseModel):
    reason: str
    resets_at: float


class WorkflowSource(BaseModel):
    """CRABBOX.md as the default branch has it. With no such file, `sha` is empty."""

    model_config = BYTES_AS_BASE64

    default_branch: str
    sha: str = ""
    content: bytes = b""
    templates: dict[str, str] = {}


class Report(BaseModel):
    """The whole present state of a session, so that a repeated or skipped report does no harm."""

    model_config = BYTES_AS_BASE64

    session_id: str
    base_branch: str = ""
    obstacle: str = ""
    """Why no sandbox can be made on this machine."""
    short_of_memory: bool = False
    status: Status | None = None
    result: Result | None = None
    workflow: WorkflowSource | None = None
    spending: list[Spending] = []
    limit: Limit | None = None
    refusals: list[str] = []
    pushed: str | None = None
    """The commit that the sandbox itself has pushed to its workspace's branch."""
    chapter: bytes = b""
    """The next part of its recording, in a report of its own."""


class Pulse(BaseModel):
    """The parts of a session's status that change often, and that nothing waits for."""

    activity: Literal["working", "idle"]
    last_line: str
    memory_mb: int
    processes: int
    disk_mb: int


PULSES = TypeAdapter(dict[str, Pulse])


class Load(BaseModel):
    cores: int
    load: float
    memory_free_mb: int
    disk_free_mb: int
    obstacle: str = ""
