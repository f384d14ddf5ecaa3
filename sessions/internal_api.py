"""The host's side door: it fetches a session's order here, and posts its reports."""

from http import HTTPStatus

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods

from admin_policy.errors import NotFound
from sessions.models import Session
from sessions.orders import order_for
from sessions.reports import take_report
from sessions.wire.orders import Report


@login_not_required
@csrf_exempt
@require_http_methods(["GET", "POST"])
def session_for_host(request: HttpRequest, key: str) -> HttpResponse:
    expected = f"Bearer {settings.DATA_DIR.secret('host-token')}"
    if not constant_time_compare(request.headers.get("Authorization", ""), expected):
        raise NotFound("not found")
    if request.method == "POST":
        # read(), since a final report can be larger than the limit on `body`.
        report = Report.model_validate_json(request.read())
        is_unwanted = not take_report(report) and report.status
        return HttpResponse(status=HTTPStatus.GONE if is_unwanted else HTTPStatus.NO_CONTENT)
    session = Session.objects.unfinished().filter(pk=Session.pk_for(key)).first()
    if session is None:
        return HttpResponse(status=HTTPStatus.GONE)
    return HttpResponse(order_for(session).model_dump_json(), content_type="application/json")
