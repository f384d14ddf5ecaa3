from django.http import HttpRequest, HttpResponse
from ninja import Status

from admin_policy.errors import Forbidden, NotFound
from admin_policy.json_api import api_router
from admin_policy.paging import PAGE_SIZE, older_than, one_page
from admin_policy.repos import preferred_repo
from admin_policy.signin.requests import SignedInRequest, has_own_credential
from sessions import actions, archive, commands, creating, messages, sharing
from sessions.access import NOT_FOUND, Access, access_by_link, access_level, access_session
from sessions.listing import newest_visible
from sessions.models import Backend, Session
from sessions.runtimes.adapter import lifecycle
from sessions.runtimes.base import runtime_of
from sessions.runtimes.desktop import desktop_url
from sessions.schemas import (
    ArchiveOut,
    DeliveredOut,
    EventOut,
    GrantIn,
    GrantsOut,
    LogsOut,
    MessageIn,
    SessionActionIn,
    SessionActionOut,
    SessionEnvelope,
    SessionOut,
    SessionPage,
    SummaryIn,
    for_listing,
)

MAX_EVENTS = 5000

START_SECONDS = 20

# What an agent may do too, within its reach.
common_router = api_router("sessions")
agent_router = api_router("agent")
router = api_router("sessions")
link_router = api_router("sessions")


def _envelope(request: SignedInRequest, session: Session) -> SessionEnvelope:
    return SessionEnvelope(session=SessionOut.fresh(session, request.user))


@common_router.get("", response=SessionPage)
def list_sessions(request: SignedInRequest, before: str = "") -> SessionPage:
    found = newest_visible(request.user, older_than(Session, before), by="id", limit=PAGE_SIZE + 1)
    sessions, more = one_page(for_listing(found))
    return SessionPage(sessions=SessionOut.many(sessions, request.user), next=more)


@common_router.post("", response={201: SessionEnvelope})
def create_session(
    request: SignedInRequest, body: creating.SessionRequest
) -> Status[SessionEnvelope]:
    """`agent` opens that agent, unless there is a `command`. `arguments` are added to either."""
    if is_program := has_own_credential(request):
        body.repo = body.repo or (None if request.user.agent_of else preferred_repo())
    session = creating.create_session(body, actor=request.user)
    creating.wait_for_start(session, START_SECONDS if is_program else 0)
    return Status(201, _envelope(request, session))


@common_router.get("/{key}", response=SessionEnvelope)
def get_session(request: SignedInRequest, key: str) -> SessionEnvelope:
    session = access_session(request.user, key, need=Access.VIEW)
    if session.backend == Backend.ADAPTER:
        lifecycle.advance(session.pk)
    else:
        runtime_of(session).look(session)
    return _envelope(request, session)


@common_router.get("/{key}/logs", response=LogsOut)
def get_logs(request: SignedInRequest, key: str, after: int = 0) -> LogsOut:
    """`after` is an earlier reply's `eventCount`, to get only what is new."""
    session = access_session(request.user, key, need=Access.VIEW)
    count = session.events.count()
    newest = session.events.order_by("id")[min(max(after, count - MAX_EVENTS, 0), count) : count]
    return LogsOut(
        session=SessionOut.fresh(session, request.user),
        events=[EventOut.of(event) for event in newest],
        archive=ArchiveOut.of(session),
        event_count=count,
        truncated=count - after > MAX_EVENTS,
    )


@common_router.get("/{key}/transcript")
def get_transcript(request: SignedInRequest, key: str) -> HttpResponse:
    """Markdown: the session's facts, its events, its conversation and its terminal."""
    session = access_session(request.user, key, need=Access.VIEW)
    text = archive.transcript(
        session, with_terminal=access_level(request.user, session) >= Access.WATCH
    )
    return HttpResponse(text, content_type="text/markdown; charset=utf-8")


@common_router.post("/{key}/summary", response=SessionEnvelope)
def describe_session(request: SignedInRequest, key: str, body: SummaryIn) -> SessionEnvelope:
    session = access_session(request.user, key, need=Access.MANAGE)
    actions.describe_session(session, actor=request.user, **body.model_dump())
    return _envelope(request, session)


@common_router.post("/{key}/message", response=DeliveredOut)
def send_message(request: SignedInRequest, key: str, body: MessageIn) -> DeliveredOut:
    """It is submitted once, or a 409 says why it was not."""
    session = access_session(request.user, key, need=Access.CONTROL)
    messages.send_message(session, body.message, actor=request.user, enter=body.enter)
    return DeliveredOut(session=SessionOut.fresh(session, request.user))


@agent_router.post("/{key}/stop", response=SessionEnvelope)
def stop_own_session(request: SignedInRequest, key: str) -> SessionEnvelope:
    session = access_session(request.user, key, need=Access.MANAGE)
    actions.stop_session(session, actor=request.user)
    return _envelope(request, session)


@router.get("/{key}/vnc", response={302: None})
def open_desktop(request: SignedInRequest, key: str) -> HttpResponse:
    """Redirects to a fresh address for the session's desktop."""
    # Not Django's redirect, which would re-encode an address that may be signed.
    return HttpResponse(status=302, headers={"Location": desktop_url(key, actor=request.user)})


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
