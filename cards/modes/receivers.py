"""How modes follow the scheduler and their sessions."""

from typing import Any

from django.db.models.signals import post_save, pre_delete
from django.dispatch import receiver

from admin_policy.audit import actor_name
from admin_policy.models import User
from cards import scheduler, stalls
from cards.access import lock_card
from cards.history import log_event
from cards.models import AT_WORK, Card, ModeRun, Run, RunStatus, Turn
from cards.modes import conducting, serving
from sessions.actions import stop_requested
from sessions.endings import session_ended
from sessions.models import SavedWork, Session
from sessions.reports import session_blocked, session_started
from sessions.wire.job import Outcome
from sessions.wire.reports import Limit


def _turn_at_work_in(session: Session) -> Turn | None:
    return Turn.objects.filter(session=session, status__in=AT_WORK).first()


@receiver(scheduler.slot_offered)
def start(card: Card, run: Run, **kwargs: Any) -> None:
    if run.step:
        conducting.start_turn(card, Turn.objects.get(pk=run.pk))
    else:
        conducting.start_lead(card)


@receiver(scheduler.lead_closed)
def close_turns(card: Card, **kwargs: Any) -> None:
    conducting.close_turns(card)


@receiver(stalls.turn_stalled)
def drop_stalled_turn(run: Run, **kwargs: Any) -> None:
    conducting.drop_turn(Turn.objects.get(pk=run.pk), "Its sandbox gave no sign of life.")


@receiver(session_started)
def mark_running(session: Session, **kwargs: Any) -> None:
    if turn := _turn_at_work_in(session):
        Run.objects.filter(pk=turn.pk).update(status=RunStatus.RUNNING)
        log_event(lock_card(turn.card_id), f"{turn.seat} started in {session}", routine=True)


@receiver(session_blocked)
def drop_turn_without_sandbox(session: Session, **kwargs: Any) -> None:
    if turn := _turn_at_work_in(session):
        conducting.drop_turn(turn, session.problem)


@receiver(stop_requested)
def drop_stopped_turn(session: Session, actor: User | None, **kwargs: Any) -> None:
    if turn := _turn_at_work_in(session):
        conducting.drop_turn(turn, f"Its session was stopped by {actor_name(actor)}.")


@receiver(session_ended)
def end_turn(
    session: Session, outcome: Outcome, work: SavedWork | None, limit: Limit | None, **kwargs: Any
) -> None:
    if turn := Turn.objects.filter(session=session).first():
        conducting.end_turn(lock_card(turn.card_id), turn, outcome, work, limit)
        scheduler.start_queued_runs()
    elif run := ModeRun.objects.filter(serving=session, serve_wanted=True).first():
        serving.serve(lock_card(run.card_id), run)


@receiver(post_save, sender=Session)
def follow_resumed_app(instance: Session, created: bool, **kwargs: Any) -> None:
    if created and instance.parent_id:
        ModeRun.objects.filter(serving__workspace=instance.workspace_id).update(serving=instance)


@receiver(pre_delete, sender=ModeRun)
def stop_serving(instance: ModeRun, **kwargs: Any) -> None:
    serving.stop(instance)
