from django.forms import model_to_dict
from django.http import HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_POST

from admin_policy.errors import NotFound
from admin_policy.pages import done, go_to, refusals_shown_on, render_form
from admin_policy.signin.requests import SignedInRequest
from relays.desktops import hosts, saved
from relays.desktops.forms import SavedDesktopForm
from relays.models import SavedDesktop
from sessions.access import Access, access_session
from sessions.runtimes.desktop import is_built_in


def session_desktop(request: SignedInRequest, key: str) -> HttpResponse:
    session = access_session(request.user, key, need=Access.WATCH)
    if not is_built_in(session):
        raise NotFound("this session has no desktop")
    return render(request, "desktops/session.html", {"session": session})


def host_page(request: SignedInRequest, key: str) -> HttpResponse:
    host = hosts.access_host(request.user, key)
    response = render(request, "desktops/host.html", {"host": host})
    if host.direct_url:
        response._csp_update = {"connect-src": ["'self'", host.direct_url]}  # type: ignore[attr-defined]
    return response


@require_POST
def remove_host(request: SignedInRequest, key: str) -> HttpResponse:
    hosts.remove(hosts.access_host(request.user, key), actor=request.user)
    return go_to(request, reverse("fleet"))


def saved_page(request: SignedInRequest, pk: int) -> HttpResponse:
    return render(request, "desktops/saved.html", {"desktop": saved.access_saved(request.user, pk)})


def edit_saved(request: SignedInRequest, pk: int | None = None) -> HttpResponse:
    desktop = SavedDesktop() if pk is None else saved.access_saved(request.user, pk)
    form = SavedDesktopForm(request.POST or None, initial=model_to_dict(desktop))
    if form.is_valid():
        with refusals_shown_on(form):
            saved.save_desktop(desktop, actor=request.user, **form.cleaned_data)
            return go_to(request, desktop.get_absolute_url())
    context = {"form": form, "is_new": pk is None, "ranges": saved.allowed_ranges()}
    return render_form(request, "desktops/form.html", context)


@require_POST
def wake_saved(request: SignedInRequest, pk: int) -> HttpResponse:
    desktop = saved.access_saved(request.user, pk)
    saved.wake(desktop, actor=request.user)
    note = f"Sent a wake packet to {desktop.name}. It may take a minute to start."
    return done(request, note, fallback_url=desktop.get_absolute_url())


@require_POST
def forget_saved(request: SignedInRequest, pk: int) -> HttpResponse:
    saved.forget_desktop(saved.access_saved(request.user, pk), actor=request.user)
    return go_to(request, reverse("fleet"))
