"""The side door for this machine's host: it fetches orders here, and posts its reports."""

import shutil
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from http import HTTPStatus
from typing import IO, Any

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse, StreamingHttpResponse
from django.http.response import HttpResponseBase
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods, require_POST

from admin_policy.errors import Gone, NotFound, Refusal
from sessions import copies, machines
from sessions.models import Session
from sessions.orders import order_for
from sessions.pulses import take_pulses
from sessions.reports import STORAGE_FAILS, note_holdup, take_report
from sessions.wire.lines import READ_SIZE
from sessions.wire.reports import PULSES, Load, Report

View = Callable[..., HttpResponseBase]


def for_host(view: View) -> View:
    @wraps(view)
    def checked(request: HttpRequest, **parts: Any) -> HttpResponseBase:
        expected = f"Bearer {settings.DATA_DIR.secret('host-token')}"
        if not constant_time_compare(request.headers.get("Authorization", ""), expected):
            raise NotFound("not found")
        try:
            return view(request, **parts)
        except Refusal as refusal:
            return HttpResponse(str(refusal), status=refusal.status, content_type="text/plain")

    return login_not_required(csrf_exempt(checked))


@contextmanager
def _using_storage(key: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        note_holdup(Session.objects.filter(pk=Session.pk_for(key)), STORAGE_FAILS)
        raise


@for_host
@require_http_methods(["GET", "POST"])
def session_for_host(request: HttpRequest, key: str) -> HttpResponse:
    # One whose machine was forgotten may still hand in its last work.
    elsewhere = Session.objects.exclude(machine=None).exclude(machine=settings.MACHINE_ID)
    if request.method == "POST":
        # read(), since a final report can be larger than the limit on `body`.
        report = Report.model_validate_json(request.read())
        with _using_storage(key):
            is_taken = not elsewhere.filter(pk=Session.pk_for(key)).exists() and take_report(report)
        is_unwanted = not is_taken and report.status
        return HttpResponse(status=HTTPStatus.GONE if is_unwanted else HTTPStatus.NO_CONTENT)
    own = Session.objects.unfinished().filter(machine=settings.MACHINE_ID)
    if (session := own.filter(pk=Session.pk_for(key)).first()) is None:
        return HttpResponse(status=HTTPStatus.GONE)
    with _using_storage(key):
        return HttpResponse(order_for(session).model_dump_json(), content_type="application/json")


@for_host
@require_http_methods(["GET", "PUT"])
def copy_for_host(request: HttpRequest, key: str) -> HttpResponseBase:
    if (session := Session.objects.filter(pk=Session.pk_for(key), removed=False).first()) is None:
        raise Gone(f"{key} has been removed")
    if request.method == "GET":
        with _using_storage(key):
            return StreamingHttpResponse(_chunks(copies.open_copy(session)))
    with tempfile.TemporaryFile() as bundle:
        shutil.copyfileobj(request, bundle)
        with _using_storage(key):
            copies.store(session, bundle)
    return HttpResponse(status=HTTPStatus.NO_CONTENT)


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    """Asynchronous, because Django would read a plain iterator whole before sending any of it."""
    with file:
        while chunk := file.read(READ_SIZE):
            yield chunk


@for_host
@require_POST
def heartbeat(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"sync": machines.note_heartbeat(Load.model_validate_json(request.body))})


@for_host
@require_POST
def pulses(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"report": take_pulses(PULSES.validate_json(request.read()))})
