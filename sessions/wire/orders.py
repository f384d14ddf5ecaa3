"""What web and a host tell each other."""

from typing import Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter

from admin_policy.git import Remote
from sessions.agents.base import Setup
from sessions.wire.job import Job, Outcome, Status, Steering

BYTES_AS_BASE64 = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class ModelAccess(BaseModel):
    url: str
    key: str = Field(repr=False)
    expires_at: float | None = None
    """Set for a ChatGPT plan's token, whose use costs nothing more."""
    problem: str = ""
    """Why there is no key, if there should be one."""


class GitAccess(BaseModel):
    """A repo that the gateway serves from its mirror."""

    mirror: str
    remote: Remote
    usual_branch: str = ""


class PushAccess(BaseModel):
    remote: Remote
    only_branch: str = ""
    """A card's run has one branch. A crabbox may push to others."""
    last_pushed: str = ""
    refusal: str = ""


class GitHubAccess(BaseModel):
    api_address: str
    """The host and path at which `gh` looks for the API."""
    api_url: str
    repo: str
    token: str = Field(repr=False)
    may_write: bool


class McpAccess(BaseModel):
    url: str = Field(repr=False)
    headers: dict[str, str] = Field(default={}, repr=False)


class Egress(BaseModel):
    """Where one sandbox's requests may go, and the secrets that the gateway adds to them."""

    models: dict[str, ModelAccess]
    registry_mirrors: dict[str, str]
    pause_reason: str = ""
    """Why the model is not to be called for now."""
    agent_token: str = Field(default="", repr=False)
    hosts: list[str] = []
    networks: list[str] = []
    """Private addresses that an owner has named."""
    repos: dict[str, GitAccess] = {}
    """By the host and path at which a sandbox asks for each."""
    push: PushAccess | None = None
    github: GitHubAccess | None = None
    mcp_servers: dict[str, McpAccess] = {}


class RemoteTerminal(BaseModel):
    """How a keeper reaches an adapter's terminal. It is told over its socket, never on disk."""

    url: str = Field(repr=False)
    headers: dict[str, str] = Field(repr=False)
    ids: list[str]
    """These are removed from what the adapter says."""


class FetchCopies(BaseModel):
    """Bring these sessions' saved work from storage into a folder on this machine."""

    kind: Literal["fetch_copies"] = "fetch_copies"
    workspace: str
    mirror: str
    remote: Remote
    session_ids: list[str]


class Order(BaseModel):
    """All that a host needs to know about one session. It holds secrets, so it stays in memory."""

    model_config = BYTES_AS_BASE64

    job: Job
    images: dict[str, bytes] = Field(default={}, repr=False)
    setup: Setup = Field(default=Setup(), repr=False)
    skills: dict[str, bytes] = Field(default={}, repr=False)
    files: dict[str, bytes] = Field(default={}, repr=False)
    """More for the sandbox's /etc."""
    steering: Steering
    remote: Remote
    egress: Egress
    copies: list[FetchCopies] = []
    """Those of the job's sources that other machines saved."""
    terminal: RemoteTerminal | None = None
    earlier_screen: str = ""
    """What the last keeper of a relayed terminal showed."""
    reserve_mb: int = 0
    """It does not start while the machine has less memory available."""
    started: bool
    """The job has run before, so it must never be run again."""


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


class Sync(BaseModel):
    """Ask the host to fetch these sessions' orders again, and to report on them."""

    kind: Literal["sync"] = "sync"
    session_ids: list[str]


class Push(BaseModel):
    kind: Literal["push"] = "push"
    workspace: str = ""
    remote: Remote
    commit: str
    branch: str
    last_pushed: str
    keeps_name: bool = False
    """It is a pull request's branch, so no other name will do."""


class Compare(BaseModel):
    kind: Literal["compare"] = "compare"
    workspace: str = ""
    base_commit: str
    head_commit: str


class Comparison(BaseModel):
    changes: Changes
    patch: str


class ReadDiff(BaseModel):
    kind: Literal["read_diff"] = "read_diff"
    workspace: str = ""
    base_commit: str
    head_commit: str
    paths: list[str]
    """One file's path, and its old one if it was renamed."""
    first_line: int = 0


class Excerpt(BaseModel):
    patch: str
    next_line: int | None = None


class ReadWorkflow(BaseModel):
    kind: Literal["read_workflow"] = "read_workflow"
    mirror: str
    remote: Remote
    usual_branch: str


class Merge(BaseModel):
    kind: Literal["merge"] = "merge"
    workspace: str = ""
    mirror: str
    remote: Remote
    commit: str
    target: str
    message: str
    author_name: str
    author_email: str
    only_look: bool


class MergeResult(BaseModel):
    merged_as: str = ""
    conflicts: bool = False
    checked_out: bool = False


class Discard(BaseModel):
    """Remove a workspace's checkout and home."""

    kind: Literal["discard"] = "discard"
    workspace: str
    with_saved_work: bool = False


class PruneCaches(BaseModel):
    kind: Literal["prune_caches"] = "prune_caches"
    unused_since: float
    mirrors_in_use: list[str] | None = None


class CheckSandbox(BaseModel):
    kind: Literal["check_sandbox"] = "check_sandbox"
    with_images: bool = False


class HandInCopy(BaseModel):
    kind: Literal["hand_in_copy"] = "hand_in_copy"
    session_id: str
    workspace: str
    base_commit: str
    head_commit: str


class NoteUse(BaseModel):
    """Someone is using the session's desktop, which holds off its idle limit."""

    kind: Literal["note_use"] = "note_use"
    session_id: str


AboutWork = Push | Compare | ReadDiff | Merge
"""Their `workspace` is filled in last, with the folder that has the commits on that host."""
Upkeep = CheckSandbox | Discard | PruneCaches | FetchCopies | HandInCopy
Call = AboutWork | Upkeep | Sync | ReadWorkflow | NoteUse


class Request(BaseModel):
    call: Call = Field(discriminator="kind")


class Reply(BaseModel):
    text: str = ""
    error: str = ""
