"""Who is allowed in, and in which role."""

from django.conf import settings
from django.db import transaction
from django.db.models import Q
from django.dispatch import Signal

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.entries import clean_entry
from admin_policy.errors import BadInput, NotFound
from admin_policy.models import AllowEntry, Provider, Role, User

NOT_ALLOWED = "you are not on the allowlist; ask an owner to add you"

person_removed = Signal()  # With `user`, inside the transaction.


def role_for(user: User) -> str | None:
    """The strongest role that the rules give this person now, or None if they may not enter."""
    provider, proxy = user.provider, settings.TRUSTED_PROXY
    if provider == Provider.BOOTSTRAP:
        return Role.OWNER
    outside_org = provider == Provider.GITHUB and bool(user.checked_org) and not user.in_org
    if user.suspended or (outside_org and settings.GITHUB_ORG.lower() == user.checked_org):
        return None
    if provider in (Provider.DEV, Provider.SERVICE):
        return user.role

    by_login = Q(value=f"@{user.login.lower()}")
    if provider == Provider.GITHUB:  # There, a login can pass from one account to another.
        by_login = (by_login & Q(account=None)) | Q(account__subject=user.subject)
    entries = AllowEntry.objects.filter(
        by_login | Q(value__in=[*user.verified_emails, *user.teams])
    )
    automatic = proxy.auto_role if proxy and provider == Provider.PROXY else ""
    return (
        max(entries.values_list("role", flat=True), key=Role.values.index, default=automatic)
        or None
    )


def apply_to(user: User, *, actor: User | None = None) -> bool:
    """Bring the person's role into line with the rules. Returns whether they may enter."""
    role = role_for(user)
    if role == (user.role if user.is_active else None):
        return user.is_active
    with transaction.atomic():
        user.role, user.is_active = role or user.role, role is not None
        user.save(update_fields=["role", "is_active"])
        if role:
            record_audit("user.role_changed", actor=actor, target=user, detail=role)
            feed.announce(feed.ACCESS, to=user.pk)
        else:
            record_audit("user.removed", actor=actor, target=user)
            end_sign_ins(user)
            person_removed.send(User, user=user)
    return user.is_active


def end_sign_ins(user: User) -> None:
    """Their cookies and API tokens stop working for good, and their open sockets close."""
    user.set_unusable_password()
    user.save(update_fields=["password"])
    user.api_tokens.all().delete()
    feed.announce(feed.ACCESS, to=user.pk)


def hold_login(user: User) -> None:
    """Tie a login's entry to the GitHub account that has it. After a rename, the entry follows."""
    if user.provider != Provider.GITHUB or not user.login:
        return
    value = f"@{user.login.lower()}"
    AllowEntry.objects.filter(value=value, account=None).update(account=user)
    theirs = sorted(
        AllowEntry.objects.filter(account=user), key=lambda entry: Role.values.index(entry.role)
    )
    if theirs and not AllowEntry.objects.filter(value=value).exclude(account=user).exists():
        AllowEntry.objects.filter(account=user).exclude(pk=theirs[-1].pk).delete()
        AllowEntry.objects.filter(pk=theirs[-1].pk).update(value=value)


@transaction.atomic
def allow(entries: dict[str, str], *, actor: User) -> list[AllowEntry]:
    """Add clean entries, or change their roles."""
    actor.require_role(Role.OWNER)
    saved = add_entries(entries, actor=actor)
    _apply_to_everyone(actor)
    return saved


@transaction.atomic
def add_entries(entries: dict[str, str], *, actor: User | None) -> list[AllowEntry]:
    """Only the rows. A command may lack the server's settings, so it must judge nobody by them."""
    saved = []
    for value, role in entries.items():
        saved.append(AllowEntry.objects.update_or_create(value=value, defaults={"role": role})[0])
        record_audit("allowlist.set", actor=actor, target=value, detail=role)
    return saved


@transaction.atomic
def disallow(values: list[str], *, actor: User) -> None:
    actor.require_role(Role.OWNER)
    for value in map(clean_entry, values):
        if not AllowEntry.objects.filter(value=value).delete()[0]:
            raise NotFound(f"{value} is not on the allowlist")
        record_audit("allowlist.removed", actor=actor, target=value)
    _apply_to_everyone(actor)


def _apply_to_everyone(actor: User) -> None:
    if role_for(actor) != Role.OWNER:
        raise BadInput("that would take away your own owner role; ask another owner to do it")
    for user in User.objects.all():
        # Nobody checks a removed person with GitHub, so they return only by signing in again.
        if user.is_active or user.provider != Provider.GITHUB:
            hold_login(user)
            apply_to(user, actor=actor)
