from admin_policy.pages import Standing
from cards.models import Card, Lane, Run, RunStatus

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
    Run.Outcome.STOPPED: Standing("Stopped", "ended"),
}


def run_standing(run: Run) -> Standing:
    if run.is_active and run.session and run.session.control_requested_by_id:
        return Standing("Control asked", "needs-you")
    if run.operator:
        return Standing("Taken over", "needs-you")
    if run.is_active and run.session and run.session.quiet:
        return Standing("Gone quiet", "needs-you")
    return RUN_STANDINGS.get(RunStatus(run.status)) or OUTCOME_STANDINGS[Run.Outcome(run.outcome)]


def card_standing(card: Card) -> Standing:
    run = card.run
    if card.lane == Lane.DONE:
        return Standing("Pushed", "good") if card.is_pushed else Standing("Done", "ended")
    if run is None:
        return Standing("Not started", "waiting")
    if card.lane == Lane.REVIEW and run.outcome == Run.Outcome.CHANGED:
        return Standing("Ready for review", "needs-you")
    return run_standing(run)
