"""What a host fetches from web, to see one session through."""

from pydantic import BaseModel, Field

from admin_policy.git import Remote
from sessions.agents.base import Setup
from sessions.wire.calls import FetchCopies
from sessions.wire.job import Job, Steering
from sessions.wire.reports import BYTES_AS_BASE64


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
