"""Who may open a preview. The session's grants decide, on every request."""

import secrets
from datetime import timedelta
from urllib.parse import urlsplit

from django.conf import settings
from django.contrib.sessions.models import Session as SignIn
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.cache import never_cache

from admin_policy import allowlist
from admin_policy.errors import BadInput, NotFound, Unauthorized
from admin_policy.signin.requests import SignedInRequest, own_origin
from admin_policy.tokens import digest_of
from relays.models import PreviewPass
from relays.previews.addresses import Preview
from sessions.access import Access, access_level, access_session
from sessions.models import Session
from sessions.wire.places import GATEWAY_PORT

ENTRANCE = "/.crabfleet/enter"
TICKET_LIFETIME, PASS_LIFETIME = timedelta(minutes=1), timedelta(hours=12)
NO_PASS = "Open this preview from its session's page in Crabfleet."


@never_cache
def open_preview(request: SignedInRequest, key: str, port: int) -> HttpResponse:
    """The link on a session's page. It can be passed round: each person gets their own ticket."""
    session = access_session(request.user, key, need=Access.WATCH)
    if not 0 < port < 65536 or port == GATEWAY_PORT:
        raise NotFound("that port has no preview")
    if not session.is_live:
        raise BadInput(f"session is {session.status}")
    site = own_origin(request)
    # A tunnel may have changed the port. A local proxy does not know the previews' names.
    own_port = request.META["SERVER_PORT"] if settings.PUBLIC_URL else urlsplit(site).port or 80
    preview = Preview.seen_from(site, str(own_port), session.key, port)
    ticket = secrets.token_urlsafe(32)
    PreviewPass.objects.create(
        digest=digest_of(ticket),
        session=session,
        port=port,
        user=request.user,
        sign_in=SignIn.objects.filter(pk=request.session.session_key or "").first(),
        issued_under=request.user.get_session_auth_hash(),
        expires_at=timezone.now() + TICKET_LIFETIME,
    )
    return redirect(f"{preview.origin}{ENTRANCE}?{ticket}")


def redeem(preview: Preview, ticket: str) -> str:
    """Returns the cookie's value."""
    secret = secrets.token_urlsafe(32)
    terms = {"digest": digest_of(secret), "expires_at": timezone.now() + PASS_LIFETIME}
    if not _passes(preview, ticket).filter(is_ticket=True).update(is_ticket=False, **terms):
        raise Unauthorized(f"This link has been used, or is too old. {NO_PASS}")
    return secret


def access_with(preview: Preview, secret: str) -> Access:
    held = _passes(preview, secret).filter(is_ticket=False).select_related("user").first()
    user = held and held.user
    if not (
        held
        and user
        and held.issued_under == user.get_session_auth_hash()
        and allowlist.apply_to(user)
    ):
        raise Unauthorized(NO_PASS)
    session = access_session(user, preview.key, need=Access.WATCH)
    if not session.is_live:
        raise NotFound(f"{session} has ended.")
    return access_level(user, session)


def _passes(preview: Preview, secret: str) -> QuerySet[PreviewPass]:
    return PreviewPass.objects.filter(
        digest=digest_of(secret),
        session=Session.pk_for(preview.key),
        port=preview.port,
        expires_at__gt=timezone.now(),
    )
