"""Seeing turns through, whatever the mode. Each function expects the card to be locked."""

from django.utils import timezone

from admin_policy.text import headline, one_line, sections
from cards import scheduler
from cards.history import log_event, put_in_lane
from cards.launching import SUBJECT_LENGTH, begin_session, obstacle_for
from cards.models import ACTIVE, Card, Lane, ModeRun, Run, RunStatus, Turn
from cards.modes import serving
from cards.modes.base import Mode, State
from cards.modes.catalogue import mode_of
from cards.modes.replies import Malformed
from cards.pauses import pause_for
from sessions.actions import stop_session
from sessions.models import SavedWork, Session
from sessions.wire.job import Outcome
from sessions.wire.reports import Limit

UNREADABLE = "Your last reply could not be read"


def start_lead(card: Card) -> None:
    """A lead holds no session and no slot. It stands for the mode while its turns work."""
    lead = card.run
    assert lead
    message, lead.message = sections(lead.message, card.pending_message), ""
    lead.status, lead.started_at = RunStatus.RUNNING, lead.started_at or timezone.now()
    lead.save()
    put_in_lane(card, Lane.RUNNING)
    if not card.is_conducted:
        for earlier in card.mode_runs.exclude(serving=None):
            serving.stop(earlier)
        card.mode_run = ModeRun.objects.create(card=card, lead=lead)
        card.pending_message = ""
        card.save(update_fields=["mode_run", "pending_message"])
        if message:
            card.mode_run.remarks.create(text=message)
        mode_of(card).begin()


def start_turn(card: Card, turn: Turn) -> None:
    mode = mode_of(card)
    role, workspace = mode.role(turn.seat), turn.workspace
    assert workspace
    if obstacle := obstacle_for(card, turn, role.agent):
        _close(card, turn, RunStatus.FAILED, obstacle)
        _advance(mode)
        return
    if _is_in_place(turn):
        turn.sources = []

    def prompt(*, is_first: bool) -> str:
        if turn.access == Turn.Access.CHECKS:
            return ""
        briefing = sections(mode.briefing(turn.seat), role.persona) if is_first else ""
        heading = f"# {card} {turn.seat}: {turn.kind} {turn.round}"
        return sections(briefing, heading, turn.preface, turn.message)

    session = Session(
        agent=role.agent,
        model=role.model,
        wants_review=card.review_first,
        purpose=one_line(f"{card} {turn.seat}, {turn.kind}: {card.title}"),
    )
    begin_session(card, turn, session, prompt, headline(card.title, SUBJECT_LENGTH))


def _is_in_place(turn: Turn) -> bool:
    """It goes on with what an earlier try began, or its workspace is at its start already."""
    earlier = turn.mode_run.turns.filter(workspace=turn.workspace, session__isnull=False)
    tried = earlier.filter(batch=turn.batch, session__started_at__isnull=False)
    if turn.access == Turn.Access.WRITES and tried.exclude(session__abandoned=True).exists():
        return True
    base = turn.mode_run.base_commit
    last = Session.objects.filter(workspace=turn.workspace).order_by("id").last()
    if last and last.abandoned:  # What it has handed in since is not in the new checkout.
        return False
    head = getattr(getattr(last, "saved_work", None), "head_commit", None) if last else base
    wanted = [each["commit"] or base for each in turn.sources]
    return turn.access != Turn.Access.CHECKS and wanted == [head]


def end_turn(
    card: Card, turn: Turn, outcome: Outcome, work: SavedWork | None, limit: Limit | None
) -> None:
    turn.summary, turn.measured = outcome.summary, outcome.measured
    turn.conflicts = outcome.conflicts
    turn.save()
    if not turn.is_active:
        log_event(card, f"saved the work of {turn.seat}", routine=True)
        return
    mode = mode_of(card)
    assert turn.session
    if work and not mode.run.base_commit:
        mode.run.base_commit = work.start_commit
        mode.run.save(update_fields=["base_commit"])
    pause = pause_for(card, turn.session, outcome, limit)
    if pause or (outcome.ending == "stopped" and not turn.error):  # Or Crabfleet was shut down.
        reason, until = pause or ("Crabfleet was shut down.", None)
        turn.outcome = Run.Outcome.PAUSED
        _close(card, turn, RunStatus.CANCELED, reason)
        mode.ask_again(turn, scheduler.CARRY_ON, until)
    elif outcome.ending == "finished" and work:
        _take_reply(mode, turn)
    else:
        _close(card, turn, RunStatus.FAILED, turn.error or outcome.reason or "It saved no work.")
        failures = mode.run.turns.filter(batch=turn.batch, seat=turn.seat, status=RunStatus.FAILED)
        if outcome.ending == "failed" and failures.count() % mode.tries:
            mode.ask_again(turn, scheduler.CARRY_ON)
    _advance(mode)


def _take_reply(mode: Mode, turn: Turn) -> None:
    """One that cannot be read is asked for once more. After that it has no answer."""
    try:
        turn.answer = mode.read(turn)
        _close(mode.card, turn, RunStatus.COMPLETED)
    except Malformed as fault:
        _close(mode.card, turn, RunStatus.COMPLETED, f"Its reply could not be read: {fault}.")
        if not turn.preface.startswith(UNREADABLE):
            mode.ask_again(turn, f"{UNREADABLE}: {fault}. Answer again, in full.")


def _advance(mode: Mode) -> None:
    turns = list(mode.turns(batch=mode.run.batch))
    if any(turn.is_active for turn in turns):
        return
    if any(turn.finished for turn in turns):
        getattr(mode, f"after_{turns[0].kind}")(turns)
    else:
        who = f"The {turns[0].kind} turn" if len(turns) == 1 else "Every agent"
        mode.rest(State.FAILED, f"{who} failed: {turns[0].error}")


def drop_turn(turn: Turn, reason: str) -> None:
    """It fails for this reason once its work is saved. The others go on."""
    Run.objects.filter(pk=turn.pk, error="").update(error=reason)
    assert turn.session
    stop_session(turn.session, actor=None)


def close_turns(card: Card) -> None:
    """The lead has been closed. What the turns have done is kept, and can be resumed."""
    mode = mode_of(card)
    for turn in mode.turns(status__in=ACTIVE):
        _close(card, turn, RunStatus.CANCELED)
        if turn.session:
            stop_session(turn.session, actor=None)
    if mode.run.state == State.WORKING:
        mode.run.pause_wanted = False
        mode.present(State.STOPPED, "Stopped. All the work so far is kept.")


def _close(card: Card, turn: Turn, status: RunStatus, error: str = "") -> None:
    usual = {RunStatus.FAILED: Run.Outcome.FAILED, RunStatus.CANCELED: Run.Outcome.STOPPED}
    turn.outcome = turn.outcome or usual.get(status, Run.Outcome.CHANGED)
    turn.status, turn.error, turn.ended_at = status, one_line(error, 2000), timezone.now()
    turn.save()
    log_event(card, f"{turn.seat}: {error or status}", routine=not error)
