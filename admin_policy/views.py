from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from admin_policy import signin
from admin_policy.errors import Unauthorized


@never_cache
def login(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "login.html")
    try:
        # The whole link works as well as the token at its end.
        signin.sign_in_with_token(request, request.POST.get("token", "").rpartition("#token=")[2])
    except Unauthorized as refusal:
        return render(request, "login.html", {"refused": True}, status=refusal.status)
    target = request.GET.get("next", "")
    is_ours = target.startswith("/") and url_has_allowed_host_and_scheme(target, allowed_hosts=None)
    return redirect(target if is_ours else "board")


@require_POST
def logout(request: HttpRequest) -> HttpResponse:
    signin.sign_out(request)
    return redirect("login")
