from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from admin_policy.models import Role
from admin_policy.pages import catching_refusal
from admin_policy.signin import actions, oauth


@login_not_required
@never_cache
def login(request: HttpRequest) -> HttpResponse:
    sent = request.POST
    with catching_refusal() as refusal:
        if request.method == "POST":
            if "token" in sent:  # The whole link works as well as the token at its end.
                actions.sign_in_with_token(request, sent["token"].rpartition("#token=")[2])
            else:
                actions.sign_in_for_development(request, sent.get("id"), None, sent.get("role"))
            return redirect(_next_url(request))
    context = {
        "refusal": refusal.message,
        "offers_github": bool(settings.GITHUB_CLIENT_ID),
        "dev_roles": Role.values[::-1] if actions.offers_dev_login(request) else [],
    }
    return render(request, "login.html", context, status=refusal.status)


@login_not_required
@never_cache
def login_with_github(request: HttpRequest) -> HttpResponse:
    detour = oauth.detour_to_callback_origin(request)
    return detour or oauth.go_to_github(request, next_url=_next_url(request))


@login_not_required
@require_POST
def logout(request: HttpRequest) -> HttpResponse:
    actions.sign_out(request)
    return redirect("login")


def _next_url(request: HttpRequest) -> str:
    target = request.GET.get("next", "")
    is_ours = target.startswith("/") and url_has_allowed_host_and_scheme(target, allowed_hosts=None)
    return target if is_ours else reverse("board")
