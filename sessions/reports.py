"""What a host is told about a session, and what its reports change."""

from django.conf import settings
from django.db import transaction
from django.dispatch import Signal
from django.utils import timezone

from admin_policy import feed
from admin_policy.audit import record_audit
from admin_policy.errors import Unavailable
from admin_policy.git import Remote
from admin_policy.models import Credential, Policy
from admin_policy.text import headline, shorten
from sessions import archive
from sessions.actions import MAX_SUMMARY, announce, log_event
from sessions.models import STARTING, ChangedFile, SavedWork, Session, Status
from sessions.wire import job
from sessions.wire.orders import Changes, Egress, Order, Report, Result

# Each is sent inside the report's transaction, with `session`.
session_started = Signal()
session_blocked = Signal()
session_ended = Signal()  # Also with `outcome`, and with `work` or None.


def order_for(session: Session) -> Order:
    workspace, owner = session.workspace, session.owner
    repo = workspace.repo
    stop = not session.is_active
    try:
        remote, model_key = repo.remote(), Credential.value_of(Credential.Kind.OPENAI, owner)
    except Unavailable as unreadable:
        remote, model_key = Remote(repo.clone_url), ""
        if session.status in STARTING:
            stop = True
            take_report(_failure(session, str(unreadable)))
    return Order(
        job=job.Job(
            session_id=session.key,
            workspace=str(workspace.pk),
            mirror=str(repo.pk),
            base_branch=workspace.base_branch,
            usual_branch=repo.default_branch if repo.is_local else "",
            work_branch=workspace.branch,
            commit_message=session.commit_message,
            author_name=owner.git_author[0],
            author_email=owner.git_author[1],
            prompt=session.prompt,
            command=session.command,
            agent=session.agent,
            model=Policy.current().model,
            thread_id=workspace.thread_id,
        ),
        steering=job.Steering(stop, session.handovers, session.hand_back_message),
        remote=remote,
        egress=Egress(
            model_url=settings.OPENAI_BASE_URL,
            model_key=model_key,
            registry_mirrors=settings.REGISTRY_MIRRORS,
        ),
        started=session.started_at is not None,
    )


def _failure(session: Session, reason: str) -> Report:
    return Report(session_id=session.key, result=Result(outcome=job.Outcome("failed", reason)))


@transaction.atomic
def take_report(report: Report) -> None:
    unfinished = Session.objects.unfinished().with_related().select_for_update(of=["self"])
    session = unfinished.filter(pk=Session.pk_for(report.session_id)).first()
    if session is None:
        return
    _note_workspace(session, report)
    if report.result:
        _end(session, report.result)
    elif report.obstacle:
        _block(session, report.obstacle)
    elif report.status:
        _note_status(session, report.status)


def _note_workspace(session: Session, report: Report) -> None:
    workspace = session.workspace
    source = report.result.outcome if report.result else report.status
    branch = workspace.base_branch or report.base_branch
    thread_id = (source and source.thread_id) or workspace.thread_id
    if (branch, thread_id) != (workspace.base_branch, workspace.thread_id):
        workspace.base_branch, workspace.thread_id = branch, thread_id
        workspace.save(update_fields=["base_branch", "thread_id"])


def _note_status(session: Session, status: job.Status) -> None:
    shown = {"activity": status.activity, "last_line": status.last_line, "quiet": status.quiet}
    if any(getattr(session, name) != value for name, value in shown.items()):
        announce(session, feed.OUTPUT)
    now = timezone.now()
    Session.objects.filter(pk=session.pk).update(heartbeat_at=now, **shown)
    if session.status in STARTING and status.phase != "starting":
        session.status, session.started_at, session.problem = Status.READY, now, ""
        session.save(update_fields=["status", "started_at", "problem"])
        log_event(session, "sandbox ready")
        session_started.send(Session, session=session)


def _block(session: Session, obstacle: str) -> None:
    if session.status in STARTING and session.problem != obstacle:
        session.status, session.problem = Status.PENDING_ADAPTER, obstacle
        session.save(update_fields=["status", "problem"])
        log_event(session, obstacle)
        session_blocked.send(Session, session=session)


def _end(session: Session, result: Result) -> None:
    outcome = result.outcome
    archive.store(session, "screen.txt", result.screen)
    archive.store(session, "changes.patch", result.patch)
    work = _save_work(session, result.changes, outcome.note) if result.changes else None
    failed = outcome.ending == "failed"
    session.status = Status.FAILED if failed else Status.STOPPED
    session.problem = shorten(outcome.reason, 2000) if failed else ""
    session.summary = headline(outcome.summary, MAX_SUMMARY) or session.summary
    session.stopped_at, session.activity, session.quiet = timezone.now(), "idle", False
    if result.changes:  # It may have come and gone while web was away.
        session.started_at = session.started_at or session.stopped_at
    session.control_requested_by = session.control_requested_at = None
    session.save()
    log_event(session, outcome.reason or f"session {outcome.ending}")
    record_audit("session.ended", actor=None, target=session, detail=outcome.ending)
    session_ended.send(Session, session=session, outcome=outcome, work=work)


def _save_work(session: Session, changes: Changes, note: str) -> SavedWork:
    work = SavedWork.objects.create(
        session=session, note=note, **changes.model_dump(exclude={"files"})
    )
    ChangedFile.objects.bulk_create(
        ChangedFile(work=work, position=position, **file.model_dump())
        for position, file in enumerate(changes.files)
    )
    return work
