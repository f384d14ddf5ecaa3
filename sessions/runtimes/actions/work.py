"""Registering a job's work, and following what its runner says of it."""

import re
import secrets
from datetime import timedelta

from django.db import transaction
from django.db.models import Q
from django.utils import timezone

from admin_policy.audit import record_audit
from admin_policy.errors import BadInput, Forbidden
from admin_policy.inputs import clean_branch, clean_choice, clean_line
from admin_policy.json_api import Shape
from admin_policy.models import User
from admin_policy.origins import origin_of
from admin_policy.people import find_person
from admin_policy.repos import access_repo
from admin_policy.signin.identity import NotSignedIn
from admin_policy.text import one_line
from admin_policy.tokens import digest_of
from sessions.actions import MAX_SUMMARY, announce, log_event, sync_on_commit
from sessions.endings import end_elsewhere
from sessions.models import LIVE, ActionsWork, Archive, Backend, Session, Status, Workspace
from sessions.models.sessions import ACTIONS_RUNTIME, OPENCLAW
from sessions.runtimes.base import all_but

LABEL = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.:/@+#=-]*")
REGISTERED, RUNNING, WAITING = "registered", "running", "waiting_for_runner"
ENDINGS = {
    **dict.fromkeys(["completed", "blocked", "canceled"], Status.STOPPED),
    "failed": Status.FAILED,
}
SILENCE = timedelta(minutes=3)  # Runners report each minute.
# Status text from a machine is shortened, not refused.
REPORTED = {"phase": 160, "codex_thread_id": 240, "codex_turn_id": 240, "completion_reason": 500}


class Registration(Shape):
    work_key: str | None = None
    work_kind: str | None = None
    repo: str | None = None
    owner: str | None = None
    branch: str | None = None
    source_url: str | None = None
    run_url: str | None = None
    purpose: str | None = None
    summary: str | None = None


class WorkState(Shape):
    state: str | None = None
    phase: str | None = None
    summary: str | None = None
    codex_thread_id: str | None = None
    codex_turn_id: str | None = None
    completion_reason: str | None = None


class ActionsRuntime:
    def start(self, session: Session) -> None:
        sync_on_commit(session)

    def stop(self, session: Session, actor: User | None) -> None:
        ended = {"state": "", "phase": "session_ended", "token_digest": ""}
        ActionsWork.objects.filter(session=session).update(**ended)
        reason = "session ended here; its workflow on GitHub was not cancelled"
        end_elsewhere(session, Status.STOPPED, reason, actor=actor)

    def look(self, session: Session) -> None:
        """Only its runner knows more."""

    def capabilities(self, session: Session) -> dict[str, bool]:
        return all_but("vnc", "desktop", "artifacts")


@transaction.atomic
def register(request: Registration) -> tuple[Session, str]:
    """Returns the runner's token. Any earlier one stops working, and its runner is cut off."""
    key, kind = _label(request.work_key, "workKey", 300), _label(request.work_kind, "workKind", 80)
    repo, owner = access_repo(request.repo), find_person(request.owner, "owner")
    ActionsWork.objects.filter(key=key, session__removed=True).update(key=secrets.token_hex(16))
    known = ActionsWork.objects.select_for_update().filter(key=key).first()
    work = known or ActionsWork(key=key, session=_new_session(owner))
    session, workspace = work.session, work.session.workspace
    if session.owner != owner:
        raise BadInput("that workKey belongs to another owner")
    resumed = known and (session.status, work.state) != (Status.READY, REGISTERED)

    workspace.repo, workspace.base_branch = repo, clean_branch(request.branch)
    workspace.save()
    usual = f"{kind.replace('_', ' ')} in {repo}@{workspace.starts_from}"
    session.purpose = one_line(request.purpose or "", MAX_SUMMARY) or session.purpose or usual
    session.summary = (
        one_line(request.summary or "", MAX_SUMMARY) or session.summary or session.purpose
    )
    session.prompt, session.started_at = (
        session.prompt or session.purpose,
        session.started_at or timezone.now(),
    )
    session.status, session.problem, session.quiet = Status.READY, "", False
    session.stopped_at = session.heartbeat_at = None
    session.history_removed = session.dismissed = False
    session.workspace = workspace
    session.save()

    token = secrets.token_urlsafe(32)
    work.session, work.kind, work.state, work.phase = session, kind, REGISTERED, WAITING
    work.token_digest, work.registered_at, work.completion_reason = (
        digest_of(token),
        timezone.now(),
        "",
    )
    work.source_url = _web_address(request.source_url, "sourceUrl", work.source_url)
    work.run_url = _web_address(request.run_url, "runUrl", work.run_url)
    work.save()
    Archive.objects.filter(session=session).update(is_final=False)
    log_event(session, f"GitHub Actions work {'resumed' if resumed else 'registered'}")
    record_audit("actions.registered", actor=None, target=session, detail=key)
    ActionsRuntime().start(session)
    return session, token


@transaction.atomic
def report_state(session: Session, report: WorkState) -> None:
    work = locked_work(session)
    session, state = (
        work.session,
        clean_choice(report.state, "state", [REGISTERED, RUNNING, *ENDINGS]),
    )
    before = [session.summary, work.state, *(getattr(work, name) for name in REPORTED)]
    work.state = state
    work.completion_reason = work.completion_reason if state in ENDINGS else ""
    for name in REPORTED.keys() & report.model_fields_set:
        setattr(work, name, one_line(getattr(report, name) or "", REPORTED[name]))
    work.save()
    session.summary = one_line(report.summary or "", MAX_SUMMARY) or session.summary
    session.last_event = ": ".join(filter(None, [state, work.phase]))
    _note_heartbeat(session, "summary", "last_event")
    if state in ENDINGS:
        end_elsewhere(session, ENDINGS[state], session.last_event)
    elif before != [session.summary, work.state, *(getattr(work, name) for name in REPORTED)]:
        log_event(session, session.last_event)


@transaction.atomic
def note_runner(session: Session) -> None:
    work = locked_work(session)
    work.state = RUNNING if work.state == REGISTERED else work.state
    work.phase = "runner_connected" if work.phase in ("", WAITING) else work.phase
    work.save()
    _note_heartbeat(work.session)
    log_event(work.session, "GitHub Actions runner connected")


def note_silent_runners() -> None:
    """Silence ends nothing. It only asks for attention."""
    cutoff = timezone.now() - SILENCE
    live = Session.objects.filter(backend=Backend.ACTIONS, status__in=LIVE, quiet=False)
    unheard = Q(heartbeat_at__lt=cutoff) | Q(
        heartbeat_at=None, actions_work__registered_at__lt=cutoff
    )
    for session in live.filter(unheard).exclude(activity="working"):
        if live.filter(unheard, pk=session.pk).update(quiet=True):
            announce(session, session.key)


def locked_work(session: Session, *, even_if_ended: bool = False) -> ActionsWork:
    """As it is now. `session` is as it was when its token was checked."""
    if session.backend != Backend.ACTIONS:
        raise BadInput("this is not a GitHub Actions session")
    work = ActionsWork.objects.select_for_update().select_related("session").get(session=session)
    if work.token_digest != session.actions_work.token_digest:
        raise NotSignedIn
    if not (work.session.is_live or even_if_ended):
        raise Forbidden(f"session is {work.session.status}")
    return work


def _new_session(owner: User) -> Session:
    return Session(
        owner=owner,
        workspace=Workspace(owner=owner),
        backend=Backend.ACTIONS,
        runtime=ACTIONS_RUNTIME,
        profile="github-actions",
        command="codex",
        created_by=OPENCLAW,
    )


def _note_heartbeat(session: Session, *also_changed: str) -> None:
    if session.quiet:
        announce(session, session.key)
    session.heartbeat_at, session.quiet = timezone.now(), False
    session.save(update_fields=["heartbeat_at", "quiet", *also_changed])


def _label(value: str | None, name: str, limit: int) -> str:
    if not LABEL.fullmatch(label := clean_line(value, name, limit, required=True)):
        raise BadInput(f"{name} starts with a letter or digit, and may also have _ . : / @ + # = -")
    return label


def _web_address(value: str | None, name: str, stored: str) -> str:
    url = stored if value is None else clean_line(value, name, 1000)
    if url and not origin_of(url):
        raise BadInput(f"{name} must be an http or https URL")
    return url
