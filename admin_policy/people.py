"""Finding people, suspending them, and what they set themselves."""

from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import Q

from admin_policy import allowlist
from admin_policy.audit import record_audit
from admin_policy.errors import BadInput
from admin_policy.inputs import clean_line
from admin_policy.models import Provider, Role, User
from admin_policy.text import one_line


def find_person(principal: str | None, field: str = "principal") -> User:
    """The one allowed user with this login, email address or subject."""
    name = clean_line(principal, field, 320, required=True)
    named = (
        Q(login__iexact=name.removeprefix("@") or name) | Q(email__iexact=name) | Q(subject=name)
    )
    named |= (
        Q(verified_emails__icontains=f'"{name}"') if "@" in name[1:] and '"' not in name else Q()
    )
    matches = list(User.objects.people().filter(named)[:2])
    if not matches:
        raise BadInput(f"nobody called “{one_line(name, 60)}” has signed in here")
    if len(matches) > 1:
        subjects = " or ".join(match.subject for match in matches)
        raise BadInput(f"“{one_line(name, 60)}” could be more than one person; write {subjects}")
    return matches[0]


@transaction.atomic
def set_suspended(user: User, suspended: bool, *, actor: User) -> None:
    actor.require_role(Role.OWNER)
    if user.provider == Provider.BOOTSTRAP or user == actor:
        raise BadInput("you cannot suspend yourself, or the bootstrap user")
    user.suspended = suspended
    user.save(update_fields=["suspended"])
    record_audit("user.suspended" if suspended else "user.restored", actor=actor, target=user)
    allowlist.apply_to(user, actor=actor)


@transaction.atomic
def sign_out_everywhere(user: User, *, actor: User) -> None:
    actor.require_role(Role.OWNER)
    allowlist.end_sign_ins(user)
    record_audit("user.sign_ins_ended", actor=actor, target=user)


def set_git_author(name: str | None, email: str | None, *, actor: User) -> None:
    name, email = clean_line(name, "name", 200), clean_line(email, "email", 320)
    if name and (set(name) & set("<>") or not any(map(str.isalnum, name))):
        raise BadInput("git needs a name with a letter or digit in it, and no angle brackets")
    try:
        if email:
            validate_email(email)
    except ValidationError:
        raise BadInput(f"“{one_line(email, 60)}” is not an email address") from None
    actor.git_name, actor.git_email = name, email
    actor.save(update_fields=["git_name", "git_email"])
