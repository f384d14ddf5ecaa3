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
from admin_policy.models import ApiToken, User

PREFIX = "crab_"
MAX_TOKENS = 100
USE_PRECISION = timedelta(minutes=5)


def digest_of(secret: str) -> str:
    """The secrets are long and random, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def tokens_of(user: User) -> QuerySet[ApiToken]:
    return user.api_tokens.filter(issued_under=user.get_session_auth_hash()).order_by("-id")


@transaction.atomic
def issue_token(name: str | None, *, actor: User) -> tuple[ApiToken, str]:
    name = clean_line(name, "name", 80, required=True)
    if tokens_of(actor).filter(name=name).exists():
        raise Conflict(f"you already have a token called “{name}”")
    if tokens_of(actor).count() >= MAX_TOKENS:
        raise TooMany(f"you already have {MAX_TOKENS} tokens; revoke one first")
    secret = PREFIX + secrets.token_urlsafe(32)
    token = actor.api_tokens.create(
        name=name, digest=digest_of(secret), issued_under=actor.get_session_auth_hash()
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


def owner_of(secret: str) -> User | None:
    token = ApiToken.objects.select_related("owner").filter(digest=digest_of(secret)).first()
    if token is None or token.issued_under != token.owner.get_session_auth_hash():
        return None
    now = timezone.now()
    if token.last_used_at is None or now - token.last_used_at > USE_PRECISION:
        ApiToken.objects.filter(pk=token.pk).update(last_used_at=now)
    return token.owner
