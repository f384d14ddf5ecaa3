"""How a run follows its session. `sessions` lies below `cards`, so it tells us by signal."""

from typing import Any

from django.db.models import Q
from django.dispatch import receiver

from admin_policy.models import Repo, User
from admin_policy.policy import policy_changed
from cards import scheduler
from cards.access import lock_card
from cards.delivery import flow
from cards.history import card_done, log_event, put_in_lane
from cards.models import AT_WORK, Card, Delivery, Lane, RepoTemplates, Run, RunStatus
from cards.pauses import pause_for
from sessions import spending
from sessions.actions import stop_requested
from sessions.endings import session_ended
from sessions.models import SavedWork, Session, Workflow
from sessions.reports import sandbox_pushed, session_blocked, session_started
from sessions.wire.job import Outcome
from sessions.wire.reports import Limit
from sessions.workflows import templates_read, workflow_changed


def _card_working_in(session: Session) -> Card | None:
    at_work = Run.objects.filter(session=session, step=0, status__in=AT_WORK)
    card_id = at_work.values_list("card", flat=True).first()
    return lock_card(card_id) if card_id else None


@receiver(session_started)
def mark_running(session: Session, **kwargs: Any) -> None:
    if (card := _card_working_in(session)) and card.run:
        card.run.status = RunStatus.RUNNING
        card.run.save()
        log_event(card, f"agent started in {session}")


@receiver(session_blocked)
def fail_without_sandbox(session: Session, **kwargs: Any) -> None:
    if card := _card_working_in(session):
        lane = Lane.REVIEW if card.work else Lane.TODO
        scheduler.end_run(card, RunStatus.FAILED, lane, error=session.problem)


@receiver(sandbox_pushed)
def wait_for_new_checks(session: Session, **kwargs: Any) -> None:
    Delivery.objects.filter(workspace=session.workspace).update(pushed_at=None)


@receiver(stop_requested)
def cancel_with_session(session: Session, actor: User | None, **kwargs: Any) -> None:
    if card := _card_working_in(session):
        scheduler.end_run(card, RunStatus.CANCELED, Lane.REVIEW, actor=actor)


@receiver(spending.asked_to_pause)
def keep_card_budget(session: Session, **kwargs: Any) -> str:
    card = Card.objects.filter(runs__session=session).only("budget").first()
    return scheduler.over_card_budget(card) if card else ""


@receiver(session_ended)
def conclude_run(
    session: Session, outcome: Outcome, work: SavedWork | None, limit: Limit | None, **kwargs: Any
) -> None:
    run = Run.objects.filter(session=session, step=0).only("card", "read_only").first()
    if run is None:
        return
    run.summary, run.asked = outcome.summary, outcome.asked
    run.save(update_fields=["summary", "asked"])
    card = lock_card(run.card_id)
    assert card.run
    if run.read_only and card.work:  # What was checked stays up for review, with its results.
        work = None
    changed = bool(work and _adds_to(work, card.work))
    # After a retry, what the abandoned attempt saved is kept, but is not up for review.
    if work and card.run.workspace_id == session.workspace_id:
        card.work = work
        card.save(update_fields=["work"])

    if card.run != run or not card.run.is_active:
        if session.problem or (work and work.file_count):
            log_event(card, session.problem or f"saved the work of attempt {run.attempt}")
    elif pause := pause_for(card, session, outcome, limit):
        scheduler.pause_run(card, *pause)
    elif outcome.ending == "finished":
        _finish(card, changed=changed)
    elif outcome.ending == "failed":
        scheduler.end_run(card, RunStatus.FAILED, Lane.REVIEW, error=session.problem)
    else:
        scheduler.end_run(card, RunStatus.CANCELED, Lane.REVIEW, error="Crabfleet was shut down.")
    scheduler.start_queued_runs()


def _adds_to(work: SavedWork, before: SavedWork | None) -> bool:
    if before and before.has_own_changes:
        return work.head_commit != before.head_commit
    return work.has_own_changes


def _finish(card: Card, *, changed: bool) -> None:
    assert card.run
    if card.run.session and not card.run.session.is_sandboxed:
        card.run.outcome, news = Run.Outcome.UNKNOWN, "its workspace on the adapter has ended"
    elif changed:
        card.run.outcome, news = Run.Outcome.CHANGED, "agent finished"
    else:
        card.run.outcome, news = Run.Outcome.NO_CHANGE, "agent finished without changing any file"
    log_event(card, news)
    scheduler.close_run(card, RunStatus.REVIEW)
    if card.pending_message and card.repo.enabled:
        scheduler.queue_run(card, actor=None, continues=True)
    elif card.run.asked or card.run.read_only:
        card.deliveries.hold()
        put_in_lane(card, Lane.REVIEW)
    else:
        flow.after_run(card)


@receiver(card_done)
def start_dependants(card: Card, **kwargs: Any) -> None:
    scheduler.start_ready_dependants()


@receiver(workflow_changed)
def follow_default_policy(repo: Repo, **kwargs: Any) -> None:
    """A card keeps the repo's default as it is when its agent first starts."""
    unstarted = Q(run=None) | Q(
        run__attempt=1, run__status__in=[RunStatus.QUEUED, RunStatus.LEASING]
    )
    policy = Workflow.settings_of(repo).policy or Card.Policy.OPEN_PR
    Card.objects.filter(unstarted, repo=repo, policy_is_default=True).update(policy=policy)


@receiver(templates_read)
def keep_templates(repo: Repo, templates: dict[str, str], **kwargs: Any) -> None:
    storable = {name: text.replace("\0", "") for name, text in templates.items()}
    RepoTemplates.objects.update_or_create(repo=repo, defaults={"files": storable})


@receiver(policy_changed)
def look_again_at_what_was_held(**kwargs: Any) -> None:
    scheduler.start_queued_runs()
    Delivery.objects.filter(state=Delivery.State.BLOCKED).look_now()
