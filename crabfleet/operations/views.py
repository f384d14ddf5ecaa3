"""For load balancers and monitors. None of these needs the database in order to answer."""

from http import HTTPStatus

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from prometheus_client.exposition import choose_encoder

from admin_policy.signin.programs import require_service
from crabfleet.operations import metrics, readiness


@login_not_required
@never_cache
def readyz(request: HttpRequest) -> HttpResponse:
    """Why a part fails is for the log."""
    findings = readiness.findings()
    return JsonResponse(
        {name: "ok" if passed else "failing" for name, passed in findings.items()},
        status=HTTPStatus.OK if all(findings.values()) else HTTPStatus.SERVICE_UNAVAILABLE,
    )


@login_not_required
@never_cache
def metrics_page(request: HttpRequest) -> HttpResponse:
    require_service(request, "METRICS_TOKEN")
    encode, content_type = choose_encoder(request.headers.get("Accept", ""))
    return HttpResponse(encode(metrics.registry()), content_type=content_type)
