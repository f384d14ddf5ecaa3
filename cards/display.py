from typing import Literal

from admin_policy.pages import Standing
from cards.models import Card, Delivery, Lane, ModeRun, Run, RunStatus
from sessions.display import PHASES, UNREACHABLE

RUN_STANDINGS = {
    RunStatus.QUEUED: Standing("Queued", "waiting"),
    RunStatus.LEASING: Standing("Starting", "working"),
    RunStatus.RUNNING: Standing("Working", "working"),
    RunStatus.FAILED: Standing("Failed", "bad"),
    RunStatus.STALLED: Standing("Stalled", "bad"),
}
OUTCOME_STANDINGS = {
    Run.Outcome.CHANGED: Standing("Finished", "good"),
    Run.Outcome.NO_CHANGE: Standing("No change", "ended"),
    Run.Outcome.UNKNOWN: Standing("Ended", "ended"),
    Run.Outcome.STOPPED: Standing("Stopped", "ended"),
    Run.Outcome.PAUSED: Standing("Paused", "ended"),
}
MODE_TONES: dict[str, Literal["bad", "ended"]] = {
    ModeRun.State.FAILED: "bad",
    ModeRun.State.STOPPED: "ended",
}


def run_standing(run: Run) -> Standing:
    if run.is_active and run.session and run.session.unreachable:
        return UNREACHABLE
    if run.is_active and run.session and run.session.control_requested_by_id:
        return Standing("Control asked", "needs-you")
    if run.status == RunStatus.QUEUED and run.waiting_for:
        return Standing("Paused" if run.paused else "Waiting", "waiting")
    if run.is_active and run.session and run.session.phase in PHASES:
        return PHASES[run.session.phase]
    if run.operator:
        return Standing("Taken over", "needs-you")
    if run.is_active and run.session and run.session.quiet:
        return Standing("Gone quiet", "needs-you")
    return RUN_STANDINGS.get(RunStatus(run.status)) or OUTCOME_STANDINGS[Run.Outcome(run.outcome)]


def card_standing(card: Card) -> Standing:
    run, delivery = card.run, card.delivery
    if card.archived_at:
        return Standing("Archived", "ended")
    if card.lane == Lane.DONE:
        if delivery and delivery.state == Delivery.State.MERGED:
            return Standing("Merged", "good")
        if delivery and delivery.pull_number:
            return Standing("PR open", "good")
        return Standing("Pushed", "good") if card.is_pushed else Standing("Done", "ended")
    if run is None:
        return Standing("Scheduled" if card.next_run_at else "Not started", "waiting")
    if card.is_delivering:
        return Standing("Delivering", "working")
    if card.lane == Lane.REVIEW and delivery and delivery.reason:
        return Standing("Blocked", "needs-you")
    if card.question and card.mode_run and card.is_conducted:
        state = card.mode_run.state
        return Standing(card.mode_run.get_state_display(), MODE_TONES.get(state, "needs-you"))
    if card.question:
        return Standing("Asks to run", "needs-you")
    if card.lane == Lane.REVIEW and run.read_only and run.status == RunStatus.REVIEW:
        return Standing("Answered", "needs-you")
    if card.lane == Lane.REVIEW and run.outcome == Run.Outcome.CHANGED:
        return Standing("Ready for review", "needs-you")
    return run_standing(run)
