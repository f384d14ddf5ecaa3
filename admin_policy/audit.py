from admin_policy.models import AuditEvent, User
from admin_policy.text import one_line

SYSTEM = "system"


def actor_name(actor: User | None) -> str:
    if actor and actor.agent_of:
        return f"session:{actor.agent_of}"
    return actor.actor if actor else SYSTEM


def record_audit(action: str, *, actor: User | None, target: object = "", detail: str = "") -> None:
    AuditEvent.objects.create(
        actor=actor_name(actor),
        action=action,
        target=one_line(str(target), 400),
        detail=one_line(detail, 500),
    )
