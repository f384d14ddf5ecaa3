"""Routes that reach into a session's sandbox, or into what is kept of it."""

from typing import Self
from urllib.parse import unquote

from django.http import StreamingHttpResponse
from django.urls import reverse
from ninja import Status

from admin_policy.json_api import OkOut, Shape, Time, api_router
from admin_policy.signin.requests import SignedInRequest, absolute_url
from sessions import checkpoints, clipboard, diagnostics, recording_views, recordings
from sessions.access import Access, access_session
from sessions.models import Checkpoint, Session
from sessions.schemas import SessionEnvelope, SessionOut
from sessions.wire.places import WORKSPACE

router = api_router("sessions")
search_router = api_router("sessions")


class CheckpointOut(Shape):
    id: str
    name: str
    session_id: str
    workdir: str = WORKSPACE
    note: str
    byte_count: int
    created_at: Time

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> Self:
        return cls(
            id=checkpoint.key,
            name=f"checkpoint-{checkpoint.created_at.timestamp() * 1000:.0f}",
            session_id=Session.key_for(checkpoint.session_id),
            note=checkpoint.note,
            byte_count=checkpoint.size,
            created_at=checkpoint.created_at,
        )


class CheckpointsOut(SessionEnvelope):
    checkpoints: list[CheckpointOut]


class CheckpointEnvelope(SessionEnvelope):
    checkpoint: CheckpointOut


class DiagnosticsOut(SessionEnvelope):
    diagnostics: diagnostics.Diagnostics | diagnostics.NoDiagnostics


class HitOut(Shape):
    session_id: str
    excerpt: str
    replay_url: str


class HitsOut(Shape):
    hits: list[HitOut]


@router.get("/{key}/checkpoints", response=CheckpointsOut)
def list_checkpoints(request: SignedInRequest, key: str) -> CheckpointsOut:
    session = access_session(request.user, key, need=Access.MANAGE)
    newest = checkpoints.checkpoints_of(session)[: checkpoints.LISTED]
    return CheckpointsOut(
        session=SessionOut.fresh(session, request.user),
        checkpoints=[CheckpointOut.of(each) for each in newest],
    )


@router.post("/{key}/checkpoints", response={201: CheckpointEnvelope})
def create_checkpoint(
    request: SignedInRequest, key: str, note: str = ""
) -> Status[CheckpointEnvelope]:
    session = access_session(request.user, key, need=Access.MANAGE)
    made = CheckpointOut.of(checkpoints.create(session, actor=request.user, note=note))
    return Status(
        201, CheckpointEnvelope(session=SessionOut.fresh(session, request.user), checkpoint=made)
    )


@router.post("/{key}/checkpoints/{checkpoint}/restore", response=CheckpointEnvelope)
def restore_checkpoint(request: SignedInRequest, key: str, checkpoint: str) -> CheckpointEnvelope:
    """The present state is first saved as another checkpoint."""
    session = access_session(request.user, key, need=Access.MANAGE)
    restored = CheckpointOut.of(checkpoints.restore(session, checkpoint, actor=request.user))
    return CheckpointEnvelope(session=SessionOut.fresh(session, request.user), checkpoint=restored)


@router.delete("/{key}/checkpoints/{checkpoint}", response=OkOut)
def delete_checkpoint(request: SignedInRequest, key: str, checkpoint: str) -> OkOut:
    session = access_session(request.user, key, need=Access.MANAGE)
    checkpoints.delete(session, checkpoint, actor=request.user)
    return OkOut()


@router.get("/{key}/diagnostics", response=DiagnosticsOut)
def get_diagnostics(request: SignedInRequest, key: str) -> DiagnosticsOut:
    session = access_session(request.user, key, need=Access.CONTROL)
    findings = diagnostics.diagnose(session)
    return DiagnosticsOut(session=SessionOut.fresh(session, request.user), diagnostics=findings)


@router.post("/{key}/clipboard", response={201: clipboard.Pasted})
def paste_file(request: SignedInRequest, key: str) -> Status[clipboard.Pasted]:
    """The body is the file itself, and `X-Clipboard-Name` its URL-encoded name."""
    pasted = clipboard.paste(
        access_session(request.user, key, need=Access.CONTROL),
        request.read(clipboard.MAX_BYTES + 1),
        name=unquote(request.headers.get("X-Clipboard-Name", "")),
        media_type=request.content_type or "",
        actor=request.user,
    )
    return Status(201, pasted)


@router.get("/{key}/recording")
def get_recording(request: SignedInRequest, key: str) -> StreamingHttpResponse:
    """As asciicast, version 2."""
    return recording_views.download(request, key)


@search_router.get("", response=HitsOut)
def search(request: SignedInRequest, q: str) -> HitsOut:
    """Each session's first mention of these words, in the terminals that you may watch."""
    hits = []
    for hit in recordings.search(request.user, q):
        path = reverse("replay", args=[hit.session.key, hit.chapter_id], query={"q": q})
        url = absolute_url(request, path)
        hits.append(HitOut(session_id=hit.session.key, excerpt=hit.excerpt, replay_url=url))
    return HitsOut(hits=hits)
