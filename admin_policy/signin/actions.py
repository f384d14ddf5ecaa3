"""Signing in and out."""

import re

from django.conf import settings
from django.contrib import auth
from django.http import HttpRequest
from django.utils.crypto import constant_time_compare

from admin_policy import allowlist, feed
from admin_policy.audit import record_audit
from admin_policy.entries import LOGIN
from admin_policy.errors import BadInput, Forbidden, NotFound, Unauthorized
from admin_policy.inputs import clean_choice, clean_line
from admin_policy.models import Provider, Role, User
from admin_policy.signin import attempts
from admin_policy.signin.requests import is_local
from admin_policy.text import NOT_TEXT


def sign_in(request: HttpRequest, user: User) -> User:
    if not allowlist.apply_to(user):
        raise Forbidden(allowlist.NOT_ALLOWED)
    auth.login(request, user)
    record_audit("user.signed_in", actor=user, target=user.subject)
    return user


def sign_in_with_token(request: HttpRequest, token: str) -> User:
    attempts.require_attempts_left(request, "bootstrap token")
    expected = settings.DATA_DIR.bootstrap_token()
    if NOT_TEXT.search(token) or not constant_time_compare(token.strip(), expected):
        attempts.note_failure(request, "bootstrap token")
        raise Unauthorized("invalid token")
    return sign_in(request, User.objects.bootstrap())


def offers_dev_login(request: HttpRequest) -> bool:
    return bool(settings.DEV_LOGIN) and is_local(request)


def sign_in_for_development(
    request: HttpRequest, login: str | None, name: str | None, role: str | None
) -> User:
    if not offers_dev_login(request):
        raise NotFound("not found")
    login = clean_line(login, "id", 120).lower().removeprefix("@") or "dev"
    if not re.fullmatch(LOGIN, login):
        raise BadInput("id may hold letters and digits, with dots, dashes or underscores between")
    facts = {
        "login": login,
        "name": clean_line(name, "name", 200),
        "role": clean_choice(role, "role", Role.values, Role.OWNER),
    }
    user, _ = User.objects.update_or_create(subject=f"{Provider.DEV}:{login}", defaults=facts)
    return sign_in(request, user)


def sign_out(request: HttpRequest) -> None:
    user_id = request.user.pk
    auth.logout(request)
    if user_id:
        feed.announce(feed.ACCESS, to=user_id)
