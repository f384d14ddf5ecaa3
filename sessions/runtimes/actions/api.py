from typing import Any

from django.http import HttpRequest
from django.urls import reverse
from ninja import Status

from admin_policy.errors import TooLarge
from admin_policy.json_api import Shape, api_router
from admin_policy.signin.programs import ServiceToken
from admin_policy.signin.requests import absolute_url, socket_url
from sessions.agent_tokens import RunnerToken
from sessions.runtimes.actions import events, work
from sessions.schemas import EventOut, SessionEnvelope, SessionOut

service_router = api_router("GitHub Actions")
runner_router = api_router("GitHub Actions")


class RegisteredOut(SessionEnvelope):
    agent_token: str
    runner_pty_url: str
    browser_url: str


class StoredEventOut(Shape):
    event: EventOut
    duplicate: bool


@service_router.post("", auth=ServiceToken("OPENCLAW_TOKEN"), response={201: RegisteredOut})
def register_work(request: HttpRequest, body: work.Registration) -> Status[RegisteredOut]:
    """Registers a `workKey`, or resumes it with a new token."""
    session, token = work.register(body)
    path = reverse("runner_socket", args=[session.key], query={"agentToken": token})
    reply = RegisteredOut(
        session=SessionOut.fresh(session, session.owner),
        agent_token=token,
        runner_pty_url=socket_url(request, path),
        browser_url=absolute_url(request, session.get_absolute_url()),
    )
    return Status(201, reply)


@runner_router.post("/{key}/work-state", auth=RunnerToken(), response=SessionEnvelope)
def report_work_state(request: Any, key: str, body: work.WorkState) -> SessionEnvelope:
    work.report_state(request.auth, body)
    return SessionEnvelope(session=SessionOut.fresh(request.auth, request.auth.owner))


@runner_router.post("/{key}/events", auth=RunnerToken(), response=StoredEventOut)
def add_event(request: Any, key: str, body: events.StructuredEvent) -> StoredEventOut:
    if len(request.body) > events.MAX_REQUEST:
        raise TooLarge("the request is larger than the limit of 96 KiB")
    event, duplicate = events.add_event(request.auth, body)
    return StoredEventOut(event=EventOut.of(event), duplicate=duplicate)
