"""Personal API tokens. Only a digest is stored, so each is shown once."""

import hashlib
import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.errors import Conflict, NotFound, TooMany
from admin_policy.inputs import clean_line
from admin_policy.models import ApiToken, Scope, SshKey, User

PREFIX = "crab_"
MAX_TOKENS = 100
USE_PRECISION = timedelta(minutes=5)
# The command line's starts again with each use.
LIFETIMES: dict[str, timedelta] = {
    Scope.READ: timedelta(hours=24),
    Scope.PUBLISH: timedelta(hours=24),
    Scope.WRITE: timedelta(days=30),
}


def digest_of(secret: str) -> str:
    """The secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def tokens_of(user: User) -> QuerySet[ApiToken]:
    current = user.api_tokens.filter(issued_under=user.get_session_auth_hash())
    return current.exclude(expires_at__lte=timezone.now()).order_by("-id")


@transaction.atomic
def issue_token(name: str | None, *, actor: User) -> tuple[ApiToken, str]:
    name = clean_line(name, "name", 80, required=True)
    if tokens_of(actor).filter(name=name).exists():
        raise Conflict(f"you already have a token called “{name}”")
    return mint_token(name, actor=actor)


@transaction.atomic
def mint_token(name: str, *, actor: User, scope: str = "") -> tuple[ApiToken, str]:
    if tokens_of(actor).count() >= MAX_TOKENS:
        raise TooMany(f"you already have {MAX_TOKENS} tokens; revoke one first")
    secret = PREFIX + secrets.token_urlsafe(32)
    token = actor.api_tokens.create(
        name=name,
        digest=digest_of(secret),
        issued_under=actor.get_session_auth_hash(),
        scope=scope,
        expires_at=timezone.now() + LIFETIMES[scope] if scope else None,
    )
    record_audit("token.issued", actor=actor, target=token)
    return token, secret


@transaction.atomic
def revoke_token(pk: int, *, actor: User) -> None:
    token = tokens_of(actor).filter(pk=pk).first()
    if token is None:
        raise NotFound("token not found")
    record_audit("token.revoked", actor=actor, target=token)
    token.delete()
    feed.announce(feed.ACCESS, to=actor.pk)


def find_token(secret: str) -> ApiToken | None:
    tokens = ApiToken.objects.select_related("owner").exclude(expires_at__lte=timezone.now())
    token = tokens.filter(digest=digest_of(secret)).first()
    if token is None or token.issued_under != token.owner.get_session_auth_hash():
        return None
    if note_use(token) and token.scope == Scope.WRITE:
        renew(token)
    return token


def renew(token: ApiToken) -> None:
    token.expires_at = timezone.now() + LIFETIMES[token.scope]
    ApiToken.objects.filter(pk=token.pk).update(expires_at=token.expires_at)


def note_use(credential: ApiToken | SshKey) -> bool:
    now = timezone.now()
    if is_news := credential.last_used_at is None or now - credential.last_used_at > USE_PRECISION:
        type(credential).objects.filter(pk=credential.pk).update(last_used_at=now)
    return is_news
