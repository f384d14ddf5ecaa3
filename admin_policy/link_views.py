"""The pages on which a person says that a program, or an SSH key, is theirs."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

from admin_policy import devices, ssh_keys
from admin_policy.errors import Forbidden
from admin_policy.signin.requests import SignedInRequest, require_own_origin


@never_cache
def link_device(request: SignedInRequest, code: str) -> HttpResponse:
    sign_in = devices.pending(code)
    if approving := request.method == "POST":
        if "Origin" not in request.headers:
            raise Forbidden("approve this in a browser")
        require_own_origin(request)
        devices.approve(code, actor=request.user)
    return render(request, "link_device.html", {"sign_in": sign_in, "approved": approving})


@never_cache
def link_ssh_key(request: SignedInRequest, code: str) -> HttpResponse:
    if request.method != "POST":
        return render(request, "link_ssh_key.html", {"link": ssh_keys.pending_link(code)})
    ssh_keys.link_key(code, actor=request.user)
    messages.success(request, "Your SSH key is linked.")
    return redirect(reverse("board", query={"ssh": "linked", "login": "github"}))
