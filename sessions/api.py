from django.http import HttpRequest, HttpResponse
from ninja import Status

from admin_policy.errors import Forbidden, NotFound
from admin_policy.json_api import api_router
from admin_policy.paging import page_before
from admin_policy.signin.requests import SignedInRequest
from sessions import actions, archive, commands, reconciling, sharing
from sessions.access import NOT_FOUND, Access, access_by_link, access_level, access_session
from sessions.models import Session
from sessions.schemas import (
    ArchiveOut,
    EventOut,
    GrantIn,
    GrantsOut,
    LogsOut,
    SessionActionIn,
    SessionActionOut,
    SessionEnvelope,
    SessionIn,
    SessionOut,
    SessionPage,
    SummaryIn,
    for_listing,
)

MAX_EVENTS = 5000

router = api_router("sessions")
link_router = api_router("sessions")


def _envelope(request: SignedInRequest, session: Session) -> SessionEnvelope:
    return SessionEnvelope(session=SessionOut.fresh(session, request.user))


@router.get("", response=SessionPage)
def list_sessions(request: SignedInRequest, before: str = "") -> SessionPage:
    sessions, more = page_before(for_listing(Session.objects.visible_to(request.user)), before)
    return SessionPage(sessions=[SessionOut.of(each, request.user) for each in sessions], next=more)


@router.post("", response={201: SessionEnvelope})
def create_session(request: SignedInRequest, body: SessionIn) -> Status[SessionEnvelope]:
    session = actions.create_session(actor=request.user, **body.model_dump())
    return Status(201, _envelope(request, session))


@router.get("/{key}", response=SessionEnvelope)
def get_session(request: SignedInRequest, key: str) -> SessionEnvelope:
    session = access_session(request.user, key, need=Access.VIEW)
    reconciling.look_at(session)
    return _envelope(request, session)


@router.get("/{key}/logs", response=LogsOut)
def get_logs(request: SignedInRequest, key: str) -> LogsOut:
    session = access_session(request.user, key, need=Access.VIEW)
    newest = session.events.order_by("-id")[:MAX_EVENTS]
    count = session.events.count()
    return LogsOut(
        session=SessionOut.fresh(session, request.user),
        events=[EventOut.of(event) for event in reversed(newest)],
        archive=ArchiveOut.of(session),
        event_count=count,
        truncated=count > MAX_EVENTS,
    )


@router.get("/{key}/transcript")
def get_transcript(request: SignedInRequest, key: str) -> HttpResponse:
    """Markdown: the session's facts, its events, its conversation and its terminal."""
    session = access_session(request.user, key, need=Access.VIEW)
    text = archive.transcript(
        session, with_terminal=access_level(request.user, session) >= Access.WATCH
    )
    return HttpResponse(text, content_type="text/markdown; charset=utf-8")


@router.post("/{key}/summary", response=SessionEnvelope)
def describe_session(request: SignedInRequest, key: str, body: SummaryIn) -> SessionEnvelope:
    session = access_session(request.user, key, need=Access.MANAGE)
    actions.describe_session(session, actor=request.user, **body.model_dump())
    return _envelope(request, session)


@router.post("/{key}/actions", response=SessionActionOut)
def act_on_session(request: SignedInRequest, key: str, body: SessionActionIn) -> SessionActionOut:
    """`attach`, `stop`, `extend`, `resume`, `push`, `dismiss`, `share_link`, `disable_share`,
    `request_control`, `approve_control`, `deny_control`, `revoke_control`,
    `enable_multiplayer` or `disable_multiplayer`."""
    session, token = commands.perform(
        body.action, key, actor=request.user, requester=body.requester
    )
    return SessionActionOut(
        session=SessionOut.fresh(session, request.user),
        share_url=token and commands.share_url(request, session, token),
    )


def _managed(request: SignedInRequest, key: str) -> Session:
    """Who else has access is not for a guest to know, or even to know of."""
    try:
        return access_session(request.user, key, need=Access.MANAGE)
    except Forbidden:
        raise NotFound(NOT_FOUND) from None


@router.get("/{key}/grants", response=GrantsOut)
def list_grants(request: SignedInRequest, key: str) -> GrantsOut:
    return GrantsOut.of(_managed(request, key))


@router.post("/{key}/grants", response={201: GrantsOut})
def grant_access(request: SignedInRequest, key: str, body: GrantIn) -> Status[GrantsOut]:
    session = _managed(request, key)
    sharing.grant_access(
        session,
        actor=request.user,
        principal=body.principal,
        role=body.role,
        seconds=body.expires_in_seconds,
    )
    return Status(201, GrantsOut.of(session))


@router.delete("/{key}/grants/{path:subject}", response=GrantsOut)
def revoke_grant(request: SignedInRequest, key: str, subject: str) -> GrantsOut:
    session = _managed(request, key)
    sharing.revoke_grant(session, subject, actor=request.user)
    return GrantsOut.of(session)


@link_router.get("/{key}", auth=None, response=SessionEnvelope)
def get_shared_session(request: HttpRequest, key: str, token: str = "") -> SessionEnvelope:
    return SessionEnvelope(session=SessionOut.fresh(access_by_link(key, token), None))
