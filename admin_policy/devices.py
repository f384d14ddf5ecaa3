"""Signing a program in: it shows a link, a person approves that, and it collects a token."""

import secrets
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from admin_policy import tokens
from admin_policy.audit import record_audit
from admin_policy.errors import Forbidden, Gone, TooMany, Unauthorized
from admin_policy.inputs import clean_choice, clean_line
from admin_policy.models import ApiToken, DeviceSignIn, Provider, Scope, User
from admin_policy.tokens import digest_of

LIFETIME = timedelta(minutes=10)
POLL_SECONDS = 5
MAX_PER_ADDRESS = 20


class SlowDown(TooMany):
    pass


@transaction.atomic
def begin(name: str | None, scope: str | None, address: str) -> tuple[DeviceSignIn, str, str]:
    """Returns the program's own code, and the one for the link."""
    facts = {
        "client_name": clean_line(name, "clientName", 120, required=True),
        "scope": clean_choice(scope, "scope", Scope.values, Scope.READ),
    }
    DeviceSignIn.objects.filter(expires_at__lte=timezone.now()).delete()
    if DeviceSignIn.objects.filter(address=address).count() >= MAX_PER_ADDRESS:
        raise TooMany(
            "too many sign-ins were begun from this address; try again in 10 minutes",
            retry_after=600,
        )
    device_code, link_code = secrets.token_urlsafe(32), secrets.token_urlsafe(24)
    sign_in = DeviceSignIn.objects.create(
        device_digest=digest_of(device_code),
        link_digest=digest_of(link_code),
        address=address,
        expires_at=timezone.now() + LIFETIME,
        **facts,
    )
    return sign_in, device_code, link_code


def pending(link_code: str) -> DeviceSignIn:
    unexpired = DeviceSignIn.objects.filter(expires_at__gt=timezone.now())
    if sign_in := unexpired.filter(link_digest=digest_of(link_code), approved_by=None).first():
        return sign_in
    raise Gone("this link has been used, or has expired; sign in again from the program")


@transaction.atomic
def approve(link_code: str, *, actor: User) -> None:
    sign_in = pending(link_code)
    if actor.provider == Provider.DEV:
        raise Forbidden("a development identity cannot sign a program in")
    sign_in.approved_by = actor
    sign_in.save(update_fields=["approved_by"])
    record_audit("device.approved", actor=actor, target=sign_in, detail=sign_in.scope)


@transaction.atomic
def collect(device_code: str) -> tuple[ApiToken, str] | None:
    """The token, once. None while the person has yet to approve."""
    now = timezone.now()
    waiting = DeviceSignIn.objects.select_for_update().filter(expires_at__gt=now, collected=False)
    if (sign_in := waiting.filter(device_digest=digest_of(device_code)).first()) is None:
        raise Unauthorized("unauthorized")
    if now < sign_in.next_poll_at:
        raise SlowDown("slow_down")
    # A little early is on time: the program's last request may have been slow to arrive.
    sign_in.next_poll_at = now + timedelta(seconds=POLL_SECONDS - 1)
    sign_in.collected = sign_in.approved_by is not None
    sign_in.save()
    if sign_in.approved_by is None:
        return None
    if not sign_in.approved_by.is_active:
        raise Unauthorized("unauthorized")
    return tokens.mint_token(sign_in.client_name, actor=sign_in.approved_by, scope=sign_in.scope)
