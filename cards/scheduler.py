"""Queueing runs, starting them within the caps, and ending them.

Unless it says otherwise, each function expects a transaction in which the card is locked.
"""

from collections import Counter
from datetime import datetime
from functools import cache

from django.db import transaction
from django.db.models import QuerySet
from django.dispatch import Signal
from django.utils import timezone

from admin_policy.models import Policy, User
from admin_policy.repos import require_enabled
from admin_policy.text import sections
from cards.access import lock_card
from cards.history import log_event, put_in_lane
from cards.launching import agent_for, obstacle_for, open_session, select_runtime
from cards.models import AT_WORK, Card, Lane, Run, RunStatus
from cards.workflows.library import Template
from sessions import spending
from sessions.actions import stop_session
from sessions.models import Session, Workflow, Workspace

CARRY_ON = "You were cut short. Check the state of the workspace, then finish the task."

# For cards/modes/, which lies above. Each is sent inside the transaction, with `card` and `run`.
slot_offered = Signal()
lead_closed = Signal()


def queue_run(
    card: Card,
    *,
    actor: User | None,
    continues: bool = False,
    message: str = "",
    not_before: datetime | None = None,
    paused_for: str = "",
    template: Template | None = None,
) -> None:
    """Add an attempt, fresh or on top of the last one. It takes any follow-up that is waiting."""
    require_enabled(card.repo)
    previous = card.run
    workspace = _workspace_to_continue(card) if continues else None
    if previous and not workspace:
        card.deliveries.hold()
    runtime, reason = select_runtime(card)
    message = sections(message, card.pending_message)
    goes_on = previous and workspace and message in (CARRY_ON, previous.message)
    terms = previous if previous and goes_on else card
    card.run = run = Run.objects.create(
        card=card,
        attempt=previous.attempt + 1 if previous else 1,
        workspace=workspace,
        message=message,
        workflow=template.name if template else terms.workflow,
        read_only=template.read_only if template else terms.read_only,
        runtime=runtime,
        selection_reason=reason,
        not_before=not_before,
        waiting_for=paused_for,
        paused=bool(paused_for),
    )
    card.work, card.mode_run = (card.work, card.mode_run) if workspace else (None, None)
    card.started_at = card.started_at or timezone.now()
    card.pending_message, card.archived_at = "", None
    card.save(
        update_fields=["run", "work", "mode_run", "started_at", "pending_message", "archived_at"]
    )
    log_event(card, f"scheduler queued {card.repo}", actor=actor, routine=True)
    workflow = Workflow.objects.filter(repo=card.repo).values_list("status", flat=True).first()
    choices = f"runtime={runtime} policy={card.policy} workflow={workflow or 'unread'}"
    log_event(card, f"{choices} reason={reason}", routine=True)

    start_queued_runs()
    run.refresh_from_db(fields=["status", "waiting_for"])
    if run.status == RunStatus.QUEUED:
        put_in_lane(card, Lane.TODO)
        if not (run.waiting_for or (workspace and workspace.is_in_use())):
            log_event(card, f"capacity blocked at cap {Policy.current().cap}")


def _workspace_to_continue(card: Card) -> Workspace | None:
    if (workspace := card.workspace) is None:
        return None
    if not (card.work or workspace.thread_id or workspace.moves or workspace.is_in_use()):
        return None  # Nothing was saved, and nothing said.
    if workspace.removal:
        log_event(card, "its earlier workspace is past its date, so the agent starts afresh")
        return None
    return workspace


def reopen_lead(card: Card) -> None:
    """The card's mode has more to do. Its result is off review until it next comes to rest."""
    assert card.run
    assert card.mode_run
    card.deliveries.hold()
    lead = card.run
    if not card.is_conducted:
        lead = Run(card=card, attempt=lead.attempt + 1, started_at=timezone.now())
        lead.runtime, lead.selection_reason = select_runtime(card)
    lead.status, lead.outcome, lead.error = RunStatus.RUNNING, "", ""
    lead.workspace = lead.ended_at = None
    lead.save()
    card.run = card.mode_run.lead = lead
    card.work = card.archived_at = None
    card.mode_run.save(update_fields=["lead"])
    card.save(update_fields=["run", "work", "archived_at"])


@transaction.atomic
def start_queued_runs() -> None:
    """Fill the free slots. Needs no lock: the policy's row puts callers in line.

    Each slot goes to the person with the fewest agents at work, and among theirs to the oldest.
    """
    while _fill_slots():
        pass


def _fill_slots() -> bool:
    """Says whether it left off because a mode may have changed the queue."""
    agents = Run.objects.filter(status__in=AT_WORK, session__isnull=False)
    at_work = list(agents.values_list("card__owner", "card__repo"))
    free = Policy.current(lock=True).cap - len(at_work)
    by_owner, by_repo = Counter(owner for owner, _ in at_work), Counter(repo for _, repo in at_work)
    waiting = list(_startable_runs().values("id", "card", "card__owner"))
    repo_cap = cache(lambda repo_id: Workflow.settings_of(repo_id).cap)
    while waiting and free > 0:
        chosen = min(waiting, key=lambda each: (by_owner[each["card__owner"]], each["id"]))
        waiting.remove(chosen)
        card, run_id = lock_card(chosen["card"]), chosen["id"]
        run = card.run if card.run and card.run_id == run_id else Run.objects.get(pk=run_id)
        cap = repo_cap(card.repo_id)
        repo_full = (
            f"{card.repo} is at its cap of {cap}." if cap and by_repo[card.repo_id] >= cap else ""
        )
        if _hold_back(card, run, repo_full):
            continue
        if run.step or (card.mode != Card.Mode.SOLO and not (run.workspace_id or run.read_only)):
            slot_offered.send(Card, card=card, run=run)
            return True
        if _start(card):
            free -= 1
            by_owner[card.owner_id] += 1
            by_repo[card.repo_id] += 1
    return False


def _startable_runs() -> QuerySet[Run]:
    """Queued, less those that wait for their workspace, their mode's lead, or their time."""
    busy = Session.objects.unfinished().values("workspace")
    return (
        Run.objects.filter(status=RunStatus.QUEUED)
        .exclude(workspace__in=busy)
        .exclude(step__gt=0, card__run__status=RunStatus.QUEUED)
        .exclude(not_before__gt=timezone.now())
    )


def _hold_back(card: Card, run: Run, repo_full: str) -> bool:
    """Says whether the run has to wait, and records why."""
    unfinished = card.depends_on.exclude(lane=Lane.DONE).only("id")
    prerequisites = "" if run.workspace_id else ", ".join(each.key for each in unfinished)
    budget = over_card_budget(card) or spending.over_daily_budget(card.owner)
    reason = budget or (prerequisites and f"It starts after {prerequisites}.") or repo_full
    if budget and run.step and not card.runs.filter(step__gt=0, status__in=AT_WORK).exists():
        assert card.run
        run = card.run  # The whole card waits, as one with a single agent would.
        run.status = RunStatus.QUEUED
        put_in_lane(card, Lane.TODO)
    if reason and reason != run.waiting_for:
        log_event(card, reason, routine=bool(run.step))
    run.waiting_for, run.paused, run.not_before = reason, bool(budget), None
    run.save(update_fields=["status", "waiting_for", "paused", "not_before"])
    return bool(reason)


@transaction.atomic
def start_ready_dependants() -> None:
    """Start each card that has never run and whose prerequisites are all Done. Needs no lock."""
    links = Card.depends_on.through.objects
    unstarted = Card.objects.filter(lane=Lane.TODO, run=None, archived_at=None, repo__enabled=True)
    waiting = links.exclude(to_card__lane=Lane.DONE).values("from_card")
    ready = unstarted.filter(pk__in=links.values("from_card")).exclude(pk__in=waiting)
    for pk in list(ready.values_list("pk", flat=True)):
        card = lock_card(pk)
        log_event(card, "started, now that its prerequisites are done")
        queue_run(card, actor=None)
    start_queued_runs()


def over_card_budget(card: Card) -> str:
    budget = Policy.current().card_budget if card.budget is None else card.budget
    return spending.over_budget(card.usage, budget, "The card's")


def _start(card: Card) -> bool:
    assert card.run
    if obstacle := obstacle_for(card, card.run, agent_for(card)[0]):
        close_run(card, RunStatus.FAILED, error=obstacle)
        put_in_lane(card, Lane.REVIEW if card.work else Lane.TODO)
        return False
    open_session(card)
    put_in_lane(card, Lane.RUNNING)
    return True


def close_run(card: Card, status: RunStatus, *, actor: User | None = None, error: str = "") -> None:
    """End the active run now. An agent that is still there stops, and its work is saved."""
    run = card.run
    assert run
    run.status, run.error, run.operator, run.ended_at = status, error, "", timezone.now()
    failed = status in (RunStatus.FAILED, RunStatus.STALLED)
    run.outcome = run.outcome or (Run.Outcome.FAILED if failed else Run.Outcome.STOPPED)
    run.save()
    if run.message not in ("", CARRY_ON) and not (run.session and run.session.started_at):
        # No agent ever read this follow-up, so it waits for the next attempt.
        card.pending_message = sections(run.message, card.pending_message)
        card.save(update_fields=["pending_message"])
    if run.ended_early:
        card.deliveries.hold()
    message = f"run {status}: {error}" if error else f"run {status}"
    routine = status == RunStatus.REVIEW or run.outcome == Run.Outcome.PAUSED
    log_event(card, message, actor=actor, routine=routine)
    if run.session:
        stop_session(run.session, actor=actor)
    if card.is_conducted:
        lead_closed.send(Card, card=card, run=run)


def end_run(
    card: Card, status: RunStatus, lane: Lane, *, actor: User | None = None, error: str = ""
) -> None:
    """Close the run, move the card, and give the slot to whoever is next."""
    close_run(card, status, actor=actor, error=error)
    put_in_lane(card, lane, actor=actor)
    start_queued_runs()


def complete_reviewed_run(card: Card) -> bool:
    """Says whether it had a run that was waiting for review."""
    if card.run is None or card.run.status != RunStatus.REVIEW:
        return False
    card.run.status = RunStatus.COMPLETED
    card.run.save()
    return True


def pause_run(card: Card, reason: str, until: datetime | None = None) -> None:
    """Give up the slot, and queue the rest of the work. With no time, a budget holds it back."""
    assert card.run
    card.run.outcome = Run.Outcome.PAUSED
    close_run(card, RunStatus.CANCELED)
    log_event(card, f"paused: {reason}")
    queue_run(
        card, actor=None, continues=True, message=CARRY_ON, not_before=until, paused_for=reason
    )
