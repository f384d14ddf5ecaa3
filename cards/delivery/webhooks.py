"""GitHub's webhooks. One only says "look now": what is true is always read from the API."""

import hmac
import json
from contextlib import suppress
from http import HTTPStatus

from django.conf import settings
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.utils.crypto import constant_time_compare
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from admin_policy.errors import NotFound, Unauthorized
from admin_policy.models import Repo
from cards.delivery.flow import poll_deliveries
from cards.models import Delivery


@csrf_exempt
@require_POST
def github_webhook(request: HttpRequest) -> HttpResponse:
    if not settings.GITHUB_WEBHOOK_SECRET:
        raise NotFound("webhooks are not set up on this server")
    digest = hmac.digest(settings.GITHUB_WEBHOOK_SECRET.encode(), request.body, "sha256")
    if not constant_time_compare(
        request.headers.get("X-Hub-Signature-256", ""), f"sha256={digest.hex()}"
    ):
        raise Unauthorized("the signature does not match")
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # A ping names no repo.
        event = json.loads(request.POST.get("payload") or request.body)
        name = event["repository"]["full_name"].lower()
        repos = [repo for repo in Repo.objects.all() if repo.github_name == name]
        check = event.get("check_run") or event.get("check_suite") or {}
        concerned = Q(workspace__pushed_commit=check.get("head_sha") or event.get("sha") or "-")
        concerned |= Q(pull_number=event.get("pull_request", {}).get("number", 0))
        Delivery.objects.filter(concerned, card__repo__in=repos).look_now()
        poll_deliveries.delay()
    return HttpResponse(status=HTTPStatus.NO_CONTENT)
