"""People who come from GitHub: admitting them, and checking that they still belong."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import IntegrityError, transaction
from django.db.models import ManyToOneRel, Q, QuerySet
from django.utils import timezone

from admin_policy import allowlist, feed, ssh_keys, tokens
from admin_policy.audit import record_audit
from admin_policy.encryption import seal, unseal
from admin_policy.errors import Forbidden, Unavailable
from admin_policy.github.accounts import Account, account_of
from admin_policy.github.client import TokenRevoked
from admin_policy.models import AllowEntry, Provider, Role, User

CHECK_EVERY = timedelta(minutes=15)
RETRY_AFTER = timedelta(minutes=2)


@transaction.atomic
def admit_from_github(account: Account, token: str, giver: User | None = None) -> User:
    """Nothing is kept of someone who is refused. `giver` is the bootstrap user, handing over."""
    user, _ = User.objects.get_or_create(subject=f"{Provider.GITHUB}:{account.id}")
    user.sealed_github_token = seal(token)
    _record(user, account)
    if settings.GITHUB_ORG and not account.in_org:
        raise Forbidden(f"@{account.login} is not an active member of {settings.GITHUB_ORG}")
    if giver:
        _hand_over(giver, user)
    if not allowlist.apply_to(user):
        raise Forbidden(f"@{account.login} is not on the allowlist; ask an owner to add you")
    return user


def _record(user: User, account: Account) -> None:
    user.login, user.name = account.login, account.name
    user.email = next(iter(account.verified_emails), "")
    user.verified_emails, user.in_org, user.teams = (
        account.verified_emails,
        account.in_org,
        account.teams,
    )
    user.checked_org = settings.GITHUB_ORG.lower()
    user.github_check_due_at = timezone.now() + CHECK_EVERY
    user.save()
    # Whoever had this login before has given it up.
    on_github = User.objects.filter(subject__startswith=f"{Provider.GITHUB}:")
    on_github.filter(login__iexact=account.login).exclude(pk=user.pk).update(login="")
    allowlist.hold_login(user)


def _hand_over(giver: User, heir: User) -> None:
    if giver.provider != Provider.BOOTSTRAP:
        raise Forbidden("only the bootstrap user can hand its work over")
    entry = f"@{heir.login.lower()}"
    allowlist.allow({entry: Role.OWNER}, actor=giver)
    AllowEntry.objects.filter(value=entry).update(account=heir)
    heir.refresh_from_db()
    giver.credentials.filter(kind__in=heir.credentials.values("kind")).delete()
    tokens.tokens_of(giver).update(issued_under=heir.get_session_auth_hash())
    ssh_keys.keys_of(giver).update(issued_under=heir.get_session_auth_hash())
    # Everything that has an owner, in whichever app.
    for relation in User._meta.get_fields(include_hidden=True):
        if isinstance(relation, ManyToOneRel) and relation.field.name == "owner":
            _give(relation.field.model._default_manager.filter(owner=giver), heir)
    record_audit("bootstrap.handed_over", actor=giver, target=heir)
    feed.announce(feed.ACCESS)


def _give(rows: QuerySet[Any], heir: User) -> None:
    """Where a person can have only one of something, the heir's own wins."""
    for pk in list(rows.values_list("pk", flat=True)):
        with suppress(IntegrityError), transaction.atomic():
            rows.filter(pk=pk).update(owner=heir)


def claim_due_checks() -> list[int]:
    """The GitHub users to check now. Each is put off a little, in case its check fails."""
    now = timezone.now()
    # Those who were checked under another GITHUB_ORG do not wait their fifteen minutes.
    outdated = Q(github_check_due_at__gt=now + RETRY_AFTER) & ~Q(
        checked_org=settings.GITHUB_ORG.lower()
    )
    allowed = User.objects.filter(Q(github_check_due_at__lte=now) | outdated, is_active=True)
    due = list(allowed.values_list("pk", flat=True))
    User.objects.filter(pk__in=due).update(github_check_due_at=now + RETRY_AFTER)
    return due


def check_with_github(user_id: int) -> None:
    sealed = User.objects.get(pk=user_id).sealed_github_token
    try:
        token = unseal(sealed)
    except Unavailable:  # They wait, with nothing lost, for the right key or their next sign-in.
        User.objects.filter(pk=user_id).update(checked_org=None)
        return
    try:
        account = account_of(token)
    except Unavailable:
        return  # An outage says nothing about the person, so what we knew still stands.
    except TokenRevoked:
        account = None
    with transaction.atomic():
        user = User.objects.select_for_update().get(pk=user_id)
        if user.sealed_github_token != sealed:
            return  # They signed in again meanwhile.
        if account:
            _record(user, account)
        else:
            # What GitHub can no longer be asked about cannot be relied on.
            user.verified_emails, user.in_org, user.teams = [], "", []
            user.sealed_github_token, user.github_check_due_at = "", None
            user.save()
        allowlist.apply_to(user)
