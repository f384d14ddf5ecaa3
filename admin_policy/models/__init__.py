from admin_policy.models.access import (
    AllowEntry,
    ApiToken,
    DeviceSignIn,
    FailedSignIn,
    Scope,
    SshKey,
    SshLink,
)
from admin_policy.models.base import Event, Numbered
from admin_policy.models.history import AuditEvent, Change
from admin_policy.models.notices import Notice, NotificationTarget
from admin_policy.models.policy import Credential, Policy, Reconciliation, SharedSecret
from admin_policy.models.repos import Repo
from admin_policy.models.users import Provider, Role, User

__all__ = [
    "AllowEntry",
    "ApiToken",
    "AuditEvent",
    "Change",
    "Credential",
    "DeviceSignIn",
    "Event",
    "FailedSignIn",
    "Notice",
    "NotificationTarget",
    "Numbered",
    "Policy",
    "Provider",
    "Reconciliation",
    "Repo",
    "Role",
    "Scope",
    "SharedSecret",
    "SshKey",
    "SshLink",
    "User",
]
