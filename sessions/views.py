from itertools import groupby

from django.contrib.auth.decorators import login_required
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_POST

from admin_policy.models import Credential, Role
from admin_policy.pages import done, go_to, refusals_shown_on, render_form
from admin_policy.signin import SignedInRequest
from sessions import actions, archive, review
from sessions.access import Access, access_level, access_session
from sessions.forms import SessionForm
from sessions.models import ACTIVE, UNFINISHED, SavedWork, Session, Status

RECENTLY_ENDED = 25
EVENTS_SHOWN = 200
CONFIRMATIONS = {"stop": "Stopping. The work is being saved.", "push": "Pushed."}


@login_required
def fleet_page(request: SignedInRequest) -> HttpResponse:
    visible = Session.objects.visible_to(request.user).with_related()
    going = sorted(
        visible.unfinished(),
        key=lambda each: (
            each.owner != request.user,
            each.owner_id,
            not each.attention_reason,
            -each.pk,
        ),
    )
    context = {
        "people": [(owner, list(rows)) for owner, rows in groupby(going, lambda each: each.owner)],
        "ended": visible.exclude(status__in=UNFINISHED).order_by("-updated_at")[:RECENTLY_ENDED],
    }
    return render(request, "sessions/fleet.html", context)


@login_required
def terminals_page(request: SignedInRequest) -> HttpResponse:
    active = Session.objects.visible_to(request.user).with_related().filter(status__in=ACTIVE)
    sessions = [
        session
        for session in active.exclude(status=Status.PENDING_ADAPTER).order_by("id")
        if access_level(request.user, session) >= Access.WATCH
    ]
    return render(request, "sessions/terminals.html", {"sessions": sessions})


@login_required
def session_page(request: SignedInRequest, key: str) -> HttpResponse:
    session = access_session(request.user, key, need=Access.VIEW)
    context = {"session": session, "events": session.events.order_by("-id")[:EVENTS_SHOWN]}
    return render(request, "sessions/session.html", context)


@login_required
def new_session(request: SignedInRequest) -> HttpResponse:
    request.user.require_role(Role.MAINTAINER)
    own = Session.objects.filter(owner=request.user).order_by("-id")
    initial = {
        "repo": own.values_list("workspace__repo__name", flat=True).first(),
        "command": actions.DEFAULT_COMMAND if Credential.is_set(Credential.Kind.OPENAI) else "bash",
    }
    form = SessionForm(request.POST or None, initial=initial)
    if form.is_valid():
        with refusals_shown_on(form):
            session = actions.create_session(actor=request.user, **form.cleaned_data)
            return go_to(request, session.get_absolute_url())
    return render_form(request, "sessions/form.html", {"form": form})


@login_required
@require_POST
def act_on_session(request: SignedInRequest, key: str) -> HttpResponse:
    name = request.POST.get("action", "")
    session = actions.perform(name, key, actor=request.user)
    return done(request, CONFIRMATIONS.get(name, ""), fallback_url=session.get_absolute_url())


@login_required
def last_screen(request: SignedInRequest, key: str) -> HttpResponse:
    screen = archive.read(access_session(request.user, key, need=Access.WATCH), "screen.txt")
    return HttpResponse(screen, content_type="text/plain; charset=utf-8")


@login_required
def diff(request: SignedInRequest, key: str, start: int = 0) -> HttpResponse:
    work = _saved_work(request, key)
    diffs = review.page_of_diffs(work, start)
    shown = start + len(diffs)
    context = {
        "key": key,
        "diffs": diffs,
        "shown": shown,
        "left": work.file_count - shown,
        "has_more": work.files.filter(position=shown).exists(),
    }
    return render(request, "sessions/diff.html", context)


@login_required
def file_diff(request: SignedInRequest, key: str, position: int) -> HttpResponse:
    file = get_object_or_404(_saved_work(request, key).files, position=position)
    return render(request, "sessions/file_diff.html", {"key": key, "diff": review.whole_diff(file)})


def _saved_work(request: SignedInRequest, key: str) -> SavedWork:
    return get_object_or_404(SavedWork, session=access_session(request.user, key, need=Access.VIEW))
