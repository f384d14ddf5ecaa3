from sessions.models.limits import SandboxLimits
from sessions.models.recordings import Chapter, ChapterText
from sessions.models.sessions import (
    ACTIVE,
    LIVE,
    STARTING,
    UNFINISHED,
    Grant,
    Runtime,
    Session,
    SessionEvent,
    SessionQuerySet,
    Status,
    Workspace,
)
from sessions.models.spending import ModelPrice, Usage
from sessions.models.work import ChangedFile, SavedWork
from sessions.models.workflows import Workflow

__all__ = [
    "ACTIVE",
    "LIVE",
    "STARTING",
    "UNFINISHED",
    "ChangedFile",
    "Chapter",
    "ChapterText",
    "Grant",
    "ModelPrice",
    "Runtime",
    "SandboxLimits",
    "SavedWork",
    "Session",
    "SessionEvent",
    "SessionQuerySet",
    "Status",
    "Usage",
    "Workflow",
    "Workspace",
]
