"""Registering a publisher's displays. Whoever holds a host's ownership token speaks for it."""

import re
import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.crypto import constant_time_compare

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.encryption import seal, unseal
from admin_policy.errors import BadInput, Conflict, Forbidden, NotFound, TooMany, Unauthorized
from admin_policy.models import User
from admin_policy.tokens import digest_of
from relays.desktops.changes import TOPIC, announce_change
from relays.desktops.schemas import HostIn
from relays.models import DesktopHost

TOKEN_HEADER = "X-Crabfleet-Ownership-Token"
KEY = re.compile(r"[a-z0-9](?:[a-z0-9._-]{0,78}[a-z0-9])?")
MAX_HOSTS = 200
MAX_OPAQUE_BYTES = 200
OWNED = "this desktop host is owned by a token"


def clean_key(text: str) -> str:
    if not KEY.fullmatch(key := text.strip().lower()):
        raise BadInput("a desktop host's id has 1 to 80 letters and digits, with . _ - inside")
    return key


def clean_opaque(text: str | None, name: str) -> str:
    if not text or not text.isprintable() or " " in text or len(text.encode()) > MAX_OPAQUE_BYTES:
        raise BadInput(f"{name} must have 1 to {MAX_OPAQUE_BYTES} bytes, and no spaces")
    return text


def access_host(user: User, key: str) -> DesktopHost:
    if host := user.desktop_hosts.filter(key=clean_key(key)).first():
        return host
    raise NotFound("desktop host not found")


def access_by_token(key: str, token: str) -> DesktopHost:
    if not token:
        raise Unauthorized(f"{TOKEN_HEADER} is required")
    owned = DesktopHost.objects.select_related("owner").filter(token_digest=digest_of(token))
    if host := owned.filter(key=clean_key(key)).first():
        return host
    raise Forbidden("that is not this desktop host's ownership token")


@transaction.atomic
def register(key: str, offer: HostIn, publication: str, *, actor: User) -> tuple[DesktopHost, str]:
    """With a publication id it also gives a new ownership token, which voids the last."""
    host = _locked(actor, key).first() or DesktopHost(owner=actor, key=clean_key(key))
    if host.token_digest and not publication:
        raise Conflict(OWNED)
    if host.pk is None and actor.desktop_hosts.count() >= MAX_HOSTS:
        raise TooMany(f"you already have {MAX_HOSTS} desktop hosts; remove one first")
    for name, value in offer.cleaned().items():
        setattr(host, name, value)
    token = secrets.token_urlsafe(32) if publication else ""
    host.token_digest, host.sealed_token = token and digest_of(token), seal(token)
    host.publication_id, host.online_until, host.updated_at = publication, None, timezone.now()
    host.save()
    record_audit("desktop.registered", actor=actor, target=host)
    announce_change(actor)
    return host, token


def recover(key: str, publication: str, *, actor: User) -> str | None:
    """For a publisher whose registration went through, but whose reply was lost."""
    host = actor.desktop_hosts.filter(key=clean_key(key), publication_id=publication).first()
    return unseal(host.sealed_token) if host else None


@transaction.atomic
def unregister(key: str, token: str, *, actor: User) -> None:
    """A stale token removes nothing: the host now belongs to a later publisher."""
    if (host := _locked(actor, key).first()) is None:
        return
    if host.token_digest and not token:
        raise Conflict(OWNED)
    if constant_time_compare(host.token_digest, token and digest_of(token)):
        remove(host, actor=actor)


@transaction.atomic
def remove(host: DesktopHost, *, actor: User) -> None:
    record_audit("desktop.removed", actor=actor, target=host)
    host.delete()
    announce_change(actor)


@transaction.atomic
def note_online(host: DesktopHost, seconds: float) -> None:
    """A time, not a flag, so that a web process that dies leaves no host online."""
    now = timezone.now()
    row = DesktopHost.objects.filter(pk=host.pk, token_digest=host.token_digest)
    was_online = row.filter(online_until__gt=now).exists()
    if row.update(online_until=now + timedelta(seconds=seconds)) and was_online != (seconds > 0):
        feed.announce(TOPIC, to=host.owner_id)


def _locked(owner: User, key: str) -> QuerySet[DesktopHost]:
    """The lock is on the owner, since the host may not have a row yet."""
    User.objects.select_for_update().get(pk=owner.pk)
    return owner.desktop_hosts.filter(key=clean_key(key))
