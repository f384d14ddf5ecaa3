"""Sign-in by a trusted reverse proxy. Anything doubtful is refused."""

import re

from django.conf import settings
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare

from admin_policy import allowlist
from admin_policy.entries import EMAIL, LOGIN
from admin_policy.errors import Forbidden, Unauthorized
from admin_policy.models import Provider, User
from admin_policy.origins import origin_of
from admin_policy.signin.requests import PROBES, PROGRAMS_ROUTES, changes_something

SECRET_HEADER = "X-Crabfleet-Proxy-Secret"
DEFAULT_USER_HEADER = "X-Authenticated-User"
# Routes that need no identity, or bring a credential of their own.
UNGUARDED = (*PROBES, "/internal/", "/api/github/webhook", *PROGRAMS_ROUTES)


def asserted_user(request: HttpRequest) -> User | None:
    """The person whom the proxy vouches for, or None if this request is no business of its."""
    proxy = settings.TRUSTED_PROXY
    secret = request.headers.get(SECRET_HEADER)
    identity = request.headers.get(proxy.user_header if proxy else DEFAULT_USER_HEADER)
    at_backend = proxy is not None and _is_addressed_to(request, proxy.origin)
    if secret is None and identity is None:
        if at_backend and not request.path_info.startswith(UNGUARDED):
            raise Unauthorized("unauthorized")
        return None

    identity = (identity or "").strip().lower()
    if (
        proxy is None
        or not at_backend
        or not constant_time_compare(secret or "", proxy.secret)
        or not re.fullmatch(f"{LOGIN}|{EMAIL}", identity)
        or (
            changes_something(request)
            and origin_of(request.headers.get("Origin", "")) != proxy.public_origin
        )
    ):
        raise Unauthorized("unauthorized")
    return _user_named(identity)


def _is_addressed_to(request: HttpRequest, origin: str) -> bool:
    # By the Host header itself: forwarded headers describe the public side.
    scheme = origin.partition(":")[0]
    return origin_of(f"{scheme}://{request.headers.get('Host', '')}") == origin


def _user_named(identity: str) -> User:
    subject = f"{Provider.PROXY}:{identity}"
    if user := User.objects.filter(subject=subject).first():
        return user
    is_email = "@" in identity
    facts = {"email": identity, "verified_emails": [identity]} if is_email else {"login": identity}
    if allowlist.role_for(User(subject=subject, **facts)) is None:
        raise Forbidden(allowlist.NOT_ALLOWED)
    return User.objects.get_or_create(subject=subject, defaults=facts)[0]
