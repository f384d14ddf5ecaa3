"""Queueing runs, starting them within the cap, and ending them.

Unless it says otherwise, each function expects a transaction in which the card is locked.
"""

import textwrap
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone
from django.utils.text import slugify

from admin_policy.models import Policy, User
from admin_policy.repos import require_enabled
from admin_policy.text import headline, one_line
from cards.access import lock_card
from cards.history import log_event, put_in_lane
from cards.models import AT_WORK, Card, Lane, Run, RunStatus
from sessions import actions as session_actions
from sessions.models import Runtime, Session, Workspace

STALL_AFTER = timedelta(minutes=5)
BRANCH_WORDS_LENGTH = 40
SUBJECT_LENGTH = 72


def queue_run(card: Card, *, actor: User | None, continues: bool = False) -> None:
    """Add an attempt, fresh or on top of the last one. It takes any follow-up that is waiting."""
    require_enabled(card.repo)
    previous = card.run
    # With nothing saved and nothing said, there is nothing to continue.
    workspace = previous.workspace if previous and continues else None
    if workspace and not (card.work or workspace.thread_id or workspace.is_in_use()):
        workspace = None
    overridden = card.runtime != Card.Runtime.AUTO
    card.run = run = Run.objects.create(
        card=card,
        attempt=previous.attempt + 1 if previous else 1,
        workspace=workspace,
        message=card.pending_message,
        runtime=card.runtime if overridden else Runtime.CONTAINER,
        selection_reason="card runtime override" if overridden else "default container runtime",
    )
    card.work = card.work if workspace else None
    card.started_at = card.started_at or timezone.now()
    card.pending_message = ""
    card.save(update_fields=["run", "work", "started_at", "pending_message"])
    log_event(card, f"scheduler queued {card.repo}", actor=actor, routine=True)
    choices = f"runtime={run.runtime} policy={card.policy} workflow=none"
    log_event(card, f"{choices} reason={run.selection_reason}", routine=True)

    start_queued_runs()
    if Run.objects.filter(pk=run.pk, status=RunStatus.QUEUED).exists():
        put_in_lane(card, Lane.TODO)
        if not (workspace and workspace.is_in_use()):
            log_event(card, f"capacity blocked at cap {Policy.current().cap}")


@transaction.atomic
def start_queued_runs() -> None:
    """Fill the free slots, oldest first. Needs no lock: the policy's row puts callers in line."""
    free = Policy.current(lock=True).cap - Run.objects.filter(status__in=AT_WORK).count()
    busy = Session.objects.unfinished().values("workspace")
    waiting = Run.objects.filter(status=RunStatus.QUEUED).exclude(workspace__in=busy)
    for card_id in list(waiting.order_by("id").values_list("card", flat=True)):
        if free <= 0:
            return
        free -= _start(lock_card(card_id))


def _start(card: Card) -> bool:
    run = card.run
    assert run
    obstacle = session_actions.obstacle_to_start(run.runtime, card.owner, needs_model=True)
    if obstacle or not card.repo.enabled:
        reason = obstacle or f"repo blocked by allowlist: {card.repo}"
        close_run(card, RunStatus.FAILED, error=reason)
        put_in_lane(card, Lane.REVIEW if card.work else Lane.TODO)
        return False

    run.workspace = workspace = run.workspace or Workspace.objects.create(
        owner=card.owner, repo=card.repo, base_branch=card.branch, branch=_branch_for(card, run)
    )
    # An agent that never heard the card needs it as well as the follow-up.
    briefing = [] if workspace.thread_id else [card.prompt]
    subject = headline((card.has_changes and run.message) or card.title, SUBJECT_LENGTH)
    session = Session(
        owner=card.owner,
        workspace=workspace,
        runtime=run.runtime,
        agent=card.agent,
        prompt="\n\n".join(filter(None, [*briefing, run.message])),
        purpose=one_line(f"{card}: {card.title}"),
        summary=card.title,
        commit_message=f"{subject}\n\nCrabfleet-Run: {run}",
    )
    run.session = session_actions.launch(session, actor=None)
    run.status, run.started_at, run.pulsed_at = RunStatus.LEASING, timezone.now(), timezone.now()
    run.save()
    put_in_lane(card, Lane.RUNNING)
    return True


def _branch_for(card: Card, run: Run) -> str:
    words = textwrap.wrap(slugify(card.title), BRANCH_WORDS_LENGTH)[:1]
    name = "-".join([f"crabfleet/{card.key.lower()}", *words]).rstrip("-")
    # A retry leaves the branch of an earlier attempt as it is.
    retried = card.runs.filter(session__started_at__isnull=False).exists()
    return f"{name}-r{run.attempt}" if retried else name


def close_run(card: Card, status: RunStatus, *, actor: User | None = None, error: str = "") -> None:
    """End the active run now. An agent that is still there stops, and its work is saved."""
    run = card.run
    assert run
    run.status, run.error, run.operator, run.ended_at = status, error, "", timezone.now()
    failed = status in (RunStatus.FAILED, RunStatus.STALLED)
    run.outcome = run.outcome or (Run.Outcome.FAILED if failed else Run.Outcome.STOPPED)
    run.save()
    if run.message and not (run.session and run.session.started_at):
        # No agent ever read this follow-up, so it waits for the next attempt.
        card.pending_message = "\n\n".join(filter(None, [run.message, card.pending_message]))
        card.save(update_fields=["pending_message"])
    message = f"run {status}: {error}" if error else f"run {status}"
    log_event(card, message, actor=actor, routine=status == RunStatus.REVIEW)
    if run.session:
        session_actions.stop_session(run.session, actor=actor)


def end_run(
    card: Card, status: RunStatus, lane: Lane, *, actor: User | None = None, error: str = ""
) -> None:
    """Close the run, move the card, and give the slot to whoever is next."""
    put_in_lane(card, lane, actor=actor)
    close_run(card, status, actor=actor, error=error)
    start_queued_runs()


def settle_stalls(awake_since: datetime) -> None:
    """Needs no lock. Nobody was listening before `awake_since`, so that time does not count."""
    deadline = timezone.now() - STALL_AFTER
    if awake_since > deadline:
        return
    silent = Run.objects.filter(
        status=RunStatus.RUNNING,
        operator="",
        pulsed_at__lt=deadline,
        session__heartbeat_at__lt=deadline,
    )
    for run_id, card_id in list(silent.values_list("id", "card")):
        with transaction.atomic():
            card = lock_card(card_id)
            if silent.filter(pk=run_id).exists():
                log_event(card, "stalled; heartbeat timeout")
                end_run(card, RunStatus.STALLED, Lane.REVIEW, error="heartbeat timeout")
