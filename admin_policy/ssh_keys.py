"""Linking SSH keys to people. The gateway asks only for a key whose holder has signed with it."""

import base64
import hashlib
import secrets
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Gone, NotFound, TooMany
from admin_policy.models import SshKey, SshLink, User
from admin_policy.tokens import digest_of, note_use

LINK_LIFETIME = timedelta(minutes=5)
MAX_OPEN_LINKS, MAX_KEYS = 20, 100


def keys_of(user: User) -> QuerySet[SshKey]:
    return user.ssh_keys.filter(issued_under=user.get_session_auth_hash()).order_by("-id")


def find_key(fingerprint: str) -> SshKey | None:
    if key := SshKey.objects.select_related("owner").filter(fingerprint=fingerprint).first():
        note_use(key)
    return key


def require_match(fingerprint: str, public_key: str) -> None:
    try:
        digest = hashlib.sha256(base64.b64decode(public_key.split()[1], validate=True)).digest()
    except (ValueError, IndexError):
        raise BadInput("publicKey is not in the form of an authorized_keys line") from None
    if fingerprint != f"SHA256:{base64.b64encode(digest).decode().rstrip('=')}":
        raise BadInput("fingerprint is not that key's")


@transaction.atomic
def open_link(fingerprint: str, label: str, address: str) -> tuple[str, datetime]:
    """Returns its code. The key's earlier one stops working."""
    SshLink.objects.filter(Q(fingerprint=fingerprint) | Q(expires_at__lte=timezone.now())).delete()
    if SshLink.objects.filter(address=address).count() >= MAX_OPEN_LINKS:
        raise TooMany(
            "too many keys wait to be linked from this address; try again in 5 minutes",
            retry_after=300,
        )
    code, expires_at = secrets.token_urlsafe(24), timezone.now() + LINK_LIFETIME
    facts = {"fingerprint": fingerprint, "label": label, "address": address}
    SshLink.objects.create(link_digest=digest_of(code), expires_at=expires_at, **facts)
    return code, expires_at


def pending_link(code: str) -> SshLink:
    waiting = SshLink.objects.filter(link_digest=digest_of(code), expires_at__gt=timezone.now())
    if link := waiting.first():
        return link
    raise Gone("this link has been used, or has expired; connect as `link` again for another")


@transaction.atomic
def link_key(code: str, *, actor: User) -> None:
    """A key that was someone else's passes to them, since its holder asked for this link."""
    link = pending_link(code)
    if keys_of(actor).count() >= MAX_KEYS:
        raise TooMany(f"you already have {MAX_KEYS} SSH keys; remove one first")
    link.delete()
    SshKey.objects.filter(fingerprint=link.fingerprint).delete()
    key = actor.ssh_keys.create(
        fingerprint=link.fingerprint, label=link.label, issued_under=actor.get_session_auth_hash()
    )
    record_audit("ssh_key.linked", actor=actor, target=key, detail=link.address)
    feed.announce(feed.ACCESS)


@transaction.atomic
def remove_key(pk: int, *, actor: User) -> None:
    if (key := keys_of(actor).filter(pk=pk).first()) is None:
        raise NotFound("key not found")
    record_audit("ssh_key.removed", actor=actor, target=key)
    key.delete()
    feed.announce(feed.ACCESS, to=actor.pk)
