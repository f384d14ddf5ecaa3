"""What web and the worker ask a host to do, and its answers."""

from typing import Literal

from pydantic import BaseModel, Field

from admin_policy.git import Remote
from sessions.wire.reports import Changes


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


class FetchCopies(BaseModel):
    """Bring these sessions' saved work from storage into a folder on this machine."""

    kind: Literal["fetch_copies"] = "fetch_copies"
    workspace: str
    mirror: str
    remote: Remote
    session_ids: list[str]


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
