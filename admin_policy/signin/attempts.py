"""Limiting failed sign-ins, for each method and address."""

from datetime import timedelta

from django.http import HttpRequest
from django.utils import timezone

from admin_policy.audit import record_audit
from admin_policy.errors import TooMany
from admin_policy.models import FailedSignIn
from admin_policy.signin.requests import client_address

MAX_FAILURES = 10
WINDOW = timedelta(minutes=10)


def require_attempts_left(request: HttpRequest, method: str) -> None:
    if _failures(request, method) >= MAX_FAILURES:
        raise TooMany("too many failed sign-ins; try again in 10 minutes", retry_after=600)


def note_failure(request: HttpRequest, method: str) -> None:
    failure = FailedSignIn.objects.create(method=method, address=client_address(request))
    if _failures(request, method) == MAX_FAILURES:
        record_audit("sign_in.limited", actor=None, target=failure.address, detail=method)


def prune() -> None:
    FailedSignIn.objects.filter(created_at__lt=timezone.now() - WINDOW).delete()


def _failures(request: HttpRequest, method: str) -> int:
    recent = FailedSignIn.objects.filter(created_at__gte=timezone.now() - WINDOW)
    return recent.filter(method=method, address=client_address(request)).count()
