from admin_policy.models.base import Event, Numbered
from admin_policy.models.history import AuditEvent, Change
from admin_policy.models.policy import Credential, Policy, Reconciliation
from admin_policy.models.repos import Repo
from admin_policy.models.users import Role, User

__all__ = [
    "AuditEvent",
    "Change",
    "Credential",
    "Event",
    "Numbered",
    "Policy",
    "Reconciliation",
    "Repo",
    "Role",
    "User",
]
