from itertools import groupby

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.db.models import Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from admin_policy.inputs import whole_number
from admin_policy.models import Role, User
from admin_policy.pages import done, go_to, refusals_shown_on, render_form
from admin_policy.signin.requests import SignedInRequest
from sessions import archive, catalogue, cleanup, commands, review, sharing
from sessions.access import Access, access_by_link, access_level, access_session, access_terminal
from sessions.creating import SessionRequest, create_session
from sessions.display import in_tree_order
from sessions.embedding import is_ticket
from sessions.forms import SHELL, GrantForm, SessionForm
from sessions.listing import newest_visible
from sessions.models import ACTIVE, UNFINISHED, SavedWork, Session, Status
from sessions.runtimes.adapter import connections
from sessions.runtimes.base import runtime_of

RECENTLY_ENDED = 25
EVENTS_SHOWN = 200
PEOPLE_OFFERED = 500
CONFIRMATIONS = {
    "stop": "Stopping.",
    "push": "Pushed.",
    "extend": "Extended.",
    "request_control": "Asked. You can type as soon as it is approved.",
}


def fleet_page(request: SignedInRequest) -> HttpResponse:
    ended = newest_visible(
        request.user, ~Q(status__in=UNFINISHED), by="updated_at", limit=RECENTLY_ENDED
    )
    going = sorted(
        Session.objects.visible_to(request.user).with_related().unfinished(),
        key=lambda each: (
            each.owner != request.user,
            each.owner_id,
            not (each.attention_reason or each.control_requested_by),
            -each.pk,
        ),
    )
    context = {
        "people": [
            (owner, in_tree_order(list(rows)))
            for owner, rows in groupby(going, lambda each: each.owner)
        ],
        "ended": ended.with_related(),
    }
    return render(request, "sessions/fleet.html", context)


def terminals_page(request: SignedInRequest) -> HttpResponse:
    active = Session.objects.visible_to(request.user).with_related().filter(status__in=ACTIVE)
    sessions = [
        session
        for session in active.exclude(status=Status.PENDING_ADAPTER).order_by("id")
        if access_level(request.user, session) >= Access.WATCH
    ]
    return render(request, "sessions/terminals.html", {"sessions": sessions})


@login_not_required
def session_page(request: HttpRequest, key: str) -> HttpResponse:
    user, token = _signed_in(request), request.GET.get("token", "")
    if token and (is_ticket(token) or access_terminal(user, key, token)[1] is None):
        session = access_by_link(key, token)
        response = render(request, "sessions/shared.html", {"session": session, "token": token})
        if session.is_embedded:  # The ticket is its only credential, so any site may frame it.
            response.xframe_options_exempt = True
            response._csp_replace = {"frame-ancestors": ["*"]}  # type: ignore[attr-defined]
        return response
    if user is None:
        return redirect_to_login(request.get_full_path())
    session = access_session(user, key, need=Access.VIEW)
    runtime_of(session).look(session)
    events = session.events.order_by("-id")[:EVENTS_SHOWN]
    context = {
        "session": session,
        "events": events,
        "codex_ssh": connections.codex_ssh(session),
        "has_adapter_desktop": connections.has_desktop(session),
    }
    return render(request, "sessions/session.html", context)


def new_session(request: SignedInRequest) -> HttpResponse:
    request.user.require_role(Role.MAINTAINER)
    own = Session.objects.filter(owner=request.user).order_by("-id")
    initial = {
        "repo": own.values_list("workspace__repo__name", flat=True).first(),
        "agent": catalogue.usual_agent(request.user) or SHELL,
    }
    form = SessionForm(request.POST or None, initial=initial)
    if form.is_valid():
        with refusals_shown_on(form):
            session = create_session(SessionRequest(**form.session_fields()), actor=request.user)
            return go_to(request, session.get_absolute_url())
    return render_form(request, "sessions/form.html", {"form": form})


@require_POST
def act_on_session(request: SignedInRequest, key: str) -> HttpResponse:
    name, requester = request.POST.get("action", ""), request.POST.get("requester", "")
    session, _ = commands.perform(name, key, actor=request.user, requester=requester)
    if name == "resume":
        return go_to(request, session.get_absolute_url())
    return done(request, CONFIRMATIONS.get(name, ""), fallback_url=session.get_absolute_url())


@require_POST
def remove_session(request: SignedInRequest, key: str) -> HttpResponse:
    cleanup.remove(access_session(request.user, key, need=Access.MANAGE), actor=request.user)
    return go_to(request, reverse("fleet"))


@require_POST
def clean_up(request: SignedInRequest) -> HttpResponse:
    removed, kept = cleanup.clean_up(actor=request.user, own_only=True)
    rest = f" Kept {len(kept)}, with work that is not pushed or that a card needs." if kept else ""
    return done(request, f"Removed {len(removed)}.{rest}", fallback_url=reverse("fleet"))


@never_cache
def share(request: SignedInRequest, key: str) -> HttpResponse:
    """The Share dialog. It stays open, showing the result of each change."""
    session = access_session(request.user, key, need=Access.MANAGE)
    action, token = request.POST.get("action"), None
    form = GrantForm(request.POST if action == "grant" else None)
    if form.is_valid():
        with refusals_shown_on(form):
            sharing.grant_access(session, actor=request.user, **form.cleaned_data)
            form = GrantForm()
    elif subject := request.POST.get("revoke"):
        sharing.revoke_grant(session, subject, actor=request.user)
    elif action and action != "grant":
        session, token = commands.perform(action, key, actor=request.user)
    context = {
        "session": session,
        "form": form,
        "grants": session.grants.select_related("user").order_by("id"),
        "people": User.objects.people().exclude(pk=session.owner_id)[:PEOPLE_OFFERED],
        "share_url": token and commands.share_url(request, session, token),
    }
    return render_form(request, "sessions/share.html", context)


@login_not_required
@never_cache
def last_screen(request: HttpRequest, key: str) -> HttpResponse:
    session, _ = access_terminal(_signed_in(request), key, request.GET.get("token", ""))
    return HttpResponse(
        archive.read(session, "screen.txt"), content_type="text/plain; charset=utf-8"
    )


def diff(request: SignedInRequest, key: str, start: int = 0) -> HttpResponse:
    whole = _diff(request, key)
    diffs = whole.page(start)
    shown = start + len(diffs)
    context = {
        "key": key,
        "diffs": diffs,
        "shown": shown,
        "left": max(0, whole.totals.file_count - shown),
        "has_more": shown < len(whole.files),
    }
    return render(request, "sessions/diff.html", context)


def file_diff(request: SignedInRequest, key: str, position: int) -> HttpResponse:
    excerpt = _diff(request, key).excerpt(position, whole_number(request.GET.get("line")))
    context = {"key": key, "diff": excerpt}
    return render(request, "sessions/file_diff.html", context)


def _diff(request: SignedInRequest, key: str) -> review.Diff:
    session = access_session(request.user, key, need=Access.VIEW)
    return review.Diff(get_object_or_404(SavedWork, session=session), request.GET.get("since", ""))


def _signed_in(request: HttpRequest) -> User | None:
    return request.user if isinstance(request.user, User) else None
