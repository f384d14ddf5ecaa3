"""What web and a host tell each other."""

from typing import Literal

from pydantic import BaseModel, Field

from admin_policy.git import Remote
from sessions.wire.job import Job, Outcome, Status, Steering


class Egress(BaseModel):
    """Where one sandbox's requests may go, and the key that the gateway adds to them."""

    model_url: str
    model_key: str = Field(repr=False)
    registry_mirrors: dict[str, str]


class Order(BaseModel):
    """All that a host needs to know about one session. It holds secrets, so it stays in memory."""

    job: Job
    steering: Steering
    remote: Remote
    egress: Egress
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
    file_count: int
    additions: int
    deletions: int


class Result(BaseModel):
    outcome: Outcome
    changes: Changes | None = None
    patch: str = ""
    screen: str = ""
    """Terminal bytes that redraw the last screen and its scrollback."""


class Report(BaseModel):
    """The whole present state of a session, so that a repeated or skipped report does no harm."""

    session_id: str
    base_branch: str = ""
    obstacle: str = ""
    """Why no sandbox can be made on this machine."""
    status: Status | None = None
    result: Result | None = None


class Sync(BaseModel):
    """Ask the host to fetch these sessions' orders again, and to report on them."""

    kind: Literal["sync"] = "sync"
    session_ids: list[str]


class Push(BaseModel):
    kind: Literal["push"] = "push"
    workspace: str
    remote: Remote
    commit: str
    branch: str
    last_pushed: str


class ShowFile(BaseModel):
    kind: Literal["show_file"] = "show_file"
    workspace: str
    base_commit: str
    head_commit: str
    paths: list[str]


class Request(BaseModel):
    call: Sync | Push | ShowFile = Field(discriminator="kind")


class Reply(BaseModel):
    text: str = ""
    error: str = ""
