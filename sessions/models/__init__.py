from sessions.models.agents import AgentPreferences, AgentProfile, ChatGptPlan, McpServer, Skill
from sessions.models.grants import Grant
from sessions.models.history import Archive, Checkpoint, SessionEvent
from sessions.models.integrations import ActionsWork, AdapterWorkspace, ServiceRequest
from sessions.models.limits import SandboxLimits
from sessions.models.machines import Machine
from sessions.models.recordings import Chapter, ChapterText
from sessions.models.sessions import Session, SessionQuerySet
from sessions.models.spending import DailyUsage, ModelPrice, Usage
from sessions.models.states import ACTIVE, LIVE, STARTING, UNFINISHED, Backend, Runtime, Status
from sessions.models.toolchains import Toolchain
from sessions.models.work import ChangedFile, SavedWork
from sessions.models.workflows import Workflow
from sessions.models.workspaces import Workspace

__all__ = [
    "ACTIVE",
    "LIVE",
    "STARTING",
    "UNFINISHED",
    "ActionsWork",
    "AdapterWorkspace",
    "AgentPreferences",
    "AgentProfile",
    "Archive",
    "Backend",
    "ChangedFile",
    "Chapter",
    "ChapterText",
    "ChatGptPlan",
    "Checkpoint",
    "DailyUsage",
    "Grant",
    "Machine",
    "McpServer",
    "ModelPrice",
    "Runtime",
    "SandboxLimits",
    "SavedWork",
    "ServiceRequest",
    "Session",
    "SessionEvent",
    "SessionQuerySet",
    "Skill",
    "Status",
    "Toolchain",
    "Usage",
    "Workflow",
    "Workspace",
]
