from datetime import UTC, datetime
from typing import Self

from django.http import HttpRequest
from ninja import Status
from pydantic import StrictFloat, StrictInt

from admin_policy.audit import record_audit
from admin_policy.inputs import clean_choice
from admin_policy.json_api import Shape, Time, api_router
from admin_policy.signin.requests import absolute_url
from sessions import archive, embedding, messages
from sessions.actions import stop_session
from sessions.models import Session
from sessions.runtimes.base import runtime_of
from sessions.schemas import SessionEnvelope, SessionOut
from sessions.services import rooms

ROOT_HEADER = "X-Crabfleet-Root-Session-ID"
TRANSCRIPT_EVENTS, TRANSCRIPT_BYTES = 240, 64 * 1024
# The room client reads 256 KiB at most, and a room holds 64 sessions.
TEXT_IN_LISTS = 200

router = api_router("OpenClaw")


class Binding(SessionEnvelope):
    browser_url: str

    @classmethod
    def of(
        cls, request: HttpRequest, session: Session, *, with_logs: bool = False, **more: object
    ) -> Self:
        shown = SessionOut.fresh(session, session.owner)
        shown.logs, shown.refusals = shown.logs if with_logs else [], []
        shown.prompt = shown.prompt[:4000]
        url = absolute_url(request, session.get_absolute_url())
        return cls.model_validate({"session": shown, "browser_url": url, **more})


class TranscriptOut(Binding):
    transcript: str
    event_count: int
    truncated: bool


class DeliveredBinding(Binding):
    delivered: bool = True


class RoomOut(Shape):
    root_session_id: str
    crabboxes: list[Binding]

    @classmethod
    def of(cls, request: HttpRequest, root: str) -> Self:
        bindings = [Binding.of(request, each) for each in rooms.access_room(root).with_related()]
        for each in bindings:
            each.session.prompt = each.session.prompt[:TEXT_IN_LISTS]
        return cls(root_session_id=bindings[0].session.id, crabboxes=bindings)


class StoppedRoomOut(RoomOut):
    admission_closed: bool = True


class InRoom(Shape):
    root_session_id: str | None = None


class RoomMessageIn(InRoom):
    message: str | None = None
    enter: bool = True


class StopIn(InRoom):
    action: str | None = None


class TicketIn(InRoom):
    ttl_seconds: StrictFloat | StrictInt | None = None


class TicketOut(Shape):
    browser_url: str
    expires_at: Time


def _member(request: HttpRequest, key: str, body: InRoom | None = None) -> Session:
    session = rooms.access_member(
        key, (body and body.root_session_id) or request.headers.get(ROOT_HEADER)
    )
    runtime_of(session).look(session)
    return session


@router.post("/crabboxes", response={201: Binding})
def create_crabbox(request: HttpRequest, body: rooms.CrabboxRequest) -> Status[Binding]:
    """With a `requestId`, asking again gives the same session."""
    return Status(201, Binding.of(request, rooms.create_crabbox(body), with_logs=True))


@router.get("/crabboxes/{key}", response=Binding)
def get_crabbox(request: HttpRequest, key: str) -> Binding:
    return Binding.of(request, _member(request, key))


@router.get("/crabboxes/{key}/transcript", response=TranscriptOut)
def get_crabbox_transcript(request: HttpRequest, key: str) -> TranscriptOut:
    session = _member(request, key)
    whole = archive.transcript(session, with_terminal=True, newest=TRANSCRIPT_EVENTS).encode()
    count = session.events.count()
    return TranscriptOut.of(
        request,
        session,
        transcript=whole[-TRANSCRIPT_BYTES:].decode(errors="ignore"),
        event_count=count,
        truncated=count > TRANSCRIPT_EVENTS or len(whole) > TRANSCRIPT_BYTES,
    )


@router.post("/crabboxes/{key}/message", response=DeliveredBinding)
def message_crabbox(request: HttpRequest, key: str, body: RoomMessageIn) -> DeliveredBinding:
    session = _member(request, key, body)
    messages.send_message(session, body.message, actor=None, enter=body.enter)
    return DeliveredBinding.of(request, session)


@router.post("/crabboxes/{key}/actions", response=Binding)
def stop_crabbox(request: HttpRequest, key: str, body: StopIn) -> Binding:
    session = _member(request, key, body)
    clean_choice(body.action, "action", ["stop"])
    stop_session(session, actor=None)
    return Binding.of(request, session)


@router.post("/crabboxes/{key}/embed-ticket", response=TicketOut)
def issue_embed_ticket(request: HttpRequest, key: str, body: TicketIn = TicketIn()) -> TicketOut:  # noqa: B008
    session = _member(request, key, body)
    messages.require_terminal(session)
    ticket, expires = embedding.issue_ticket(session.key, body.ttl_seconds)
    record_audit("embed_ticket.issued", actor=None, target=session)
    url = absolute_url(request, f"{session.get_absolute_url()}?token={ticket}")
    return TicketOut(browser_url=url, expires_at=datetime.fromtimestamp(expires, UTC))


@router.get("/session-roots/{root}", response=RoomOut)
def get_room(request: HttpRequest, root: str) -> RoomOut:
    return RoomOut.of(request, root)


@router.post("/session-roots/{root}/actions", response=StoppedRoomOut)
def stop_room(request: HttpRequest, root: str, body: StopIn) -> StoppedRoomOut:
    clean_choice(body.action, "action", ["stop"])
    rooms.stop_room(root)
    return StoppedRoomOut.of(request, root)
