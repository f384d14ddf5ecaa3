from django.http import HttpResponse
from ninja import Status

from admin_policy.json_api import api_router
from admin_policy.paging import page_before
from admin_policy.signin import SignedInRequest
from sessions import actions, archive
from sessions.access import Access, access_session
from sessions.models import Session
from sessions.schemas import (
    EventOut,
    LogsOut,
    SessionActionIn,
    SessionEnvelope,
    SessionIn,
    SessionOut,
    SessionPage,
    SummaryIn,
    for_listing,
)

MAX_EVENTS = 5000

router = api_router("sessions")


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
    return _envelope(request, access_session(request.user, key, need=Access.VIEW))


@router.get("/{key}/logs", response=LogsOut)
def get_logs(request: SignedInRequest, key: str) -> LogsOut:
    session = access_session(request.user, key, need=Access.VIEW)
    newest = session.events.order_by("-id").values("actor", "message", "created_at")[:MAX_EVENTS]
    count = session.events.count()
    return LogsOut(
        session=SessionOut.fresh(session, request.user),
        events=[EventOut(**event) for event in reversed(newest)],
        event_count=count,
        truncated=count > MAX_EVENTS,
    )


@router.get("/{key}/transcript")
def get_transcript(request: SignedInRequest, key: str) -> HttpResponse:
    """Markdown: the session's facts, its events and, once it has ended, its terminal."""
    session = access_session(request.user, key, need=Access.VIEW)
    return HttpResponse(archive.transcript(session), content_type="text/markdown; charset=utf-8")


@router.post("/{key}/summary", response=SessionEnvelope)
def describe_session(request: SignedInRequest, key: str, body: SummaryIn) -> SessionEnvelope:
    session = access_session(request.user, key, need=Access.MANAGE)
    actions.describe_session(session, actor=request.user, **body.model_dump())
    return _envelope(request, session)


@router.post("/{key}/actions", response=SessionEnvelope)
def act_on_session(request: SignedInRequest, key: str, body: SessionActionIn) -> SessionEnvelope:
    """`attach`, `stop`, or `push` the work that a stopped session saved."""
    return _envelope(request, actions.perform(body.action, key, actor=request.user))
