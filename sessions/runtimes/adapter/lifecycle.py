"""Taking an adapter's workspace from create to release, one call at a time.

What is about to be sent is stored first, and nothing is concluded from a call whose answer is in
doubt. So a crash or a lost reply, at any point, leaks no workspace and deletes nobody else's.
"""

import json
from datetime import timedelta
from functools import partial

from celery import shared_task
from django.conf import settings
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from admin_policy.encryption import seal
from admin_policy.models import User
from sessions import catalogue
from sessions.actions import announce, log_event, sync_on_commit
from sessions.endings import end_elsewhere
from sessions.models import LIVE, UNFINISHED, AdapterWorkspace, Backend, Session, Status
from sessions.reports import session_started
from sessions.runtimes.adapter import client
from sessions.runtimes.adapter.bodies import ABSENT, Description, InvalidBody, describe
from sessions.runtimes.adapter.client import Reply
from sessions.runtimes.base import usual_capabilities

SOONEST, USUALLY = timedelta(seconds=15), timedelta(minutes=1)
CLAIM = timedelta(seconds=6 * client.SECONDS)
BATCH = 100
# The rest wait for the next round, so that a hung adapter cannot take all of the worker's threads.
MAX_CALLS, LANES = 10, 4
# A request with one of these answers may yet succeed, or may already have.
UNDECIDED = (408, 409, 423, 425, 429)
RELEASED = (Status.STOPPED, Status.EXPIRED)


class AdapterRuntime:
    def start(self, session: Session) -> None:
        if not session.command:  # A card's run. No keeper can drive its agent there.
            session.command = catalogue.agents()[session.agent].command
            session.profile = settings.RUNTIMES.default_profile
            session.save(update_fields=["command", "profile"])
        config, workspace = settings.ADAPTER, session.workspace
        profile = settings.RUNTIMES.profiles.get(session.profile)
        capabilities = usual_capabilities(session) | (profile.capabilities if profile else {})
        copied = ("runtime", "profile", "command", "prompt", "purpose", "summary")
        payload = {
            "id": f"{config.namespace}-{session.key.lower()}",
            "parentSessionId": session.parent and session.parent.key,
            "rootSessionId": (session.root or session).key,
            "repo": workspace.repo.name,
            "branch": workspace.starts_from,
            **{name: getattr(session, name) for name in copied},
            "owner": session.owner.actor,
            "createdBy": session.creator,
            "ttlSeconds": config.ttl_seconds,
            "idleTimeoutSeconds": config.idle_seconds,
            "capabilities": {"desktop": capabilities["desktop"]},
        }
        AdapterWorkspace.objects.create(
            session=session,
            base_url=config.base_url(session.profile),
            remote_id=payload["id"],
            capabilities=capabilities,
            payload=json.dumps(payload, ensure_ascii=False).encode(),
        )
        transaction.on_commit(partial(advance.delay, session.pk), robust=True)

    def stop(self, session: Session, actor: User | None) -> None:
        sync_on_commit(session)
        transaction.on_commit(partial(advance.delay, session.pk, at_once=True), robust=True)

    def look(self, session: Session) -> None:
        if not session.is_finished and _is_due(session):
            transaction.on_commit(partial(advance.delay, session.pk), robust=True)

    def capabilities(self, session: Session) -> dict[str, bool]:
        return dict(session.adapter.capabilities)


def _is_due(session: Session) -> bool:
    return not session.reconciled_at or timezone.now() - session.reconciled_at >= SOONEST


def advance_those_due() -> None:
    now = timezone.now()
    changing = Q(reconciled_at__lte=now - SOONEST) & ~Q(status__in=LIVE)
    due = Session.objects.unfinished().filter(
        Q(reconciled_at=None) | Q(reconciled_at__lte=now - USUALLY) | changing,
        backend=Backend.ADAPTER,
    )
    pks = list(due.order_by("reconciled_at").values_list("pk", flat=True)[:BATCH])
    for lane in range(min(LANES, len(pks))):
        advance_each.delay(pks[lane::LANES])


@shared_task
def advance_each(pks: list[int]) -> None:
    """It gives up before long. A later round starts with those that it did not reach."""
    deadline = timezone.now() + SOONEST
    for pk in pks:
        if timezone.now() < deadline:
            advance(pk)


@shared_task
def advance(pk: int, at_once: bool = False) -> None:
    """Waits for the adapter: hold no transaction."""
    if not _claim(pk, at_once):
        return
    try:
        # A step can leave another due at once: a stop that waited for the create, or a failure.
        while _step(AdapterWorkspace.objects.select_related("session").get(pk=pk)):
            pass
    finally:
        AdapterWorkspace.objects.filter(pk=pk).update(busy_until=None)


@transaction.atomic
def _claim(pk: int, at_once: bool) -> bool:
    now = timezone.now()
    session = Session.objects.unfinished().select_for_update().filter(pk=pk).first()
    free = AdapterWorkspace.objects.filter(pk=pk).exclude(busy_until__gt=now)
    if AdapterWorkspace.objects.filter(busy_until__gt=now).count() >= MAX_CALLS:
        return False
    if not (session and (at_once or _is_due(session)) and free.update(busy_until=now + CLAIM)):
        return False
    return bool(Session.objects.filter(pk=pk).update(reconciled_at=now))


def _step(workspace: AdapterWorkspace) -> bool:
    """Returns whether the workspace has now to be deleted."""
    deleting = workspace.session.status == Status.STOPPING and not workspace.create_pending
    if workspace.create_pending:
        if client.is_same_adapter(workspace):
            AdapterWorkspace.objects.filter(pk=workspace.pk).update(
                create_attempts=F("create_attempts") + 1
            )
        reply, take = client.create(workspace), _take_create
    elif deleting:
        reply, take = client.ask(workspace, "DELETE"), _take_delete
    else:
        reply, take = client.ask(workspace, "GET"), _take_get
    with transaction.atomic():
        session = Session.objects.select_for_update().get(pk=workspace.pk)
        if session.status not in UNFINISHED:
            return False
        workspace.session, error_before, workspace.error = session, workspace.error, ""
        take(workspace, reply)
        fields = [each.name for each in workspace._meta.concrete_fields if not each.primary_key]
        if not workspace.create_pending:
            workspace.payload = b""  # It holds the prompt, and is never sent again.
        workspace.save(update_fields=set(fields) - {"create_attempts", "busy_until"})
        if workspace.error != error_before:
            _note_error(session, workspace.error)
    return session.status == Status.STOPPING and not (deleting or workspace.create_pending)


def _take_create(workspace: AdapterWorkspace, reply: Reply) -> None:
    was_first = workspace.create_attempts == 0
    if reply.status == 409 and reply.error_code == "workspace_id_conflict":
        workspace.create_pending, workspace.remote_id = False, ""
        reason = "The adapter already has another workspace with this id; check the namespace."
        end_elsewhere(workspace.session, Status.FAILED, reason)
    elif was_first and 400 <= reply.status < 500 and reply.status not in UNDECIDED:
        workspace.create_pending = False
        _give_up(workspace, f"The adapter refused it: {_cause(workspace, reply)}")
    elif description := _described(workspace, reply):
        workspace.create_pending = False
        _adopt(workspace, description, reply)


def _take_get(workspace: AdapterWorkspace, reply: Reply) -> None:
    if reply.status == 404:
        _finish(workspace, Status.EXPIRED)
    elif description := _described(workspace, reply):
        _adopt(workspace, description, reply)


def _take_delete(workspace: AdapterWorkspace, reply: Reply) -> None:
    if reply.status in (204, 404) or (
        (description := _described(workspace, reply)) and description.status in RELEASED
    ):
        _finish(workspace, Status.STOPPED)


def _described(workspace: AdapterWorkspace, reply: Reply) -> Description | None:
    if not reply.is_success:
        workspace.error = _cause(workspace, reply)
        return None
    try:
        ours = {"remote_id": workspace.remote_id, "profile": workspace.session.profile}
        return describe(reply.body, held=workspace.capabilities, **ours)
    except InvalidBody as fault:
        workspace.error = f"its answer cannot be used: {fault}"
        return None


def _adopt(workspace: AdapterWorkspace, description: Description, reply: Reply) -> None:
    session, status = workspace.session, description.status
    workspace.provider_resource_id = (
        description.provider_resource_id or workspace.provider_resource_id
    )
    workspace.sealed_attach_url = seal(description.attach_url) or workspace.sealed_attach_url
    workspace.capabilities = description.capabilities
    session.heartbeat_at = timezone.now()
    if description.expires_at is not ABSENT:
        session.expires_at = description.expires_at
    session.save(update_fields=["heartbeat_at", "expires_at"])
    if status in RELEASED:
        _finish(workspace, status)
    elif status == Status.FAILED:
        _give_up(workspace, f"The adapter's workspace failed: {reply.explanation(workspace)}")
    elif session.status == Status.STOPPING:
        pass
    elif status not in LIVE:
        _move(session, status, f"the adapter's workspace is {status}")
    else:
        if not session.is_live:
            session.started_at = session.started_at or timezone.now()
            _move(session, Status.READY, "the adapter's workspace is ready")
            session_started.send(Session, session=session)
        sync_on_commit(session)


def _give_up(workspace: AdapterWorkspace, reason: str) -> None:
    """It counts as failed only once it has been released."""
    workspace.failure = workspace.failure or reason.rstrip(": ")
    _move(workspace.session, Status.STOPPING, workspace.failure)


def _finish(workspace: AdapterWorkspace, status: Status) -> None:
    workspace.sealed_attach_url = ""
    if workspace.failure:
        end_elsewhere(workspace.session, Status.FAILED, workspace.failure)
    else:
        end_elsewhere(workspace.session, status, f"the adapter's workspace has {status}")


def _move(session: Session, status: Status, news: str) -> None:
    if session.status != status:
        session.status = status
        session.save(update_fields=["status", "started_at"])
        log_event(session, news)


def _note_error(session: Session, error: str) -> None:
    if not session.is_finished:
        problem = error and f"The adapter did not answer as it should: {error}"
        Session.objects.filter(pk=session.pk).update(problem=problem)
        announce(session, session.key)


def _cause(workspace: AdapterWorkspace, reply: Reply) -> str:
    status = f"HTTP {reply.status}" if reply.status else ""
    return ", ".join(filter(None, [status, reply.explanation(workspace)]))
