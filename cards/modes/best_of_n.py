"""The same task several times over, ranked for a person to pick from."""

from typing import Any

from admin_policy.errors import BadInput, Conflict
from admin_policy.text import sections
from cards.delivery.repair import reviewers_verdict
from cards.models import Run, Turn
from cards.modes.base import Mode, Said, State
from cards.modes.schemas import AttemptOut, TurnOut, WorkOut

USUAL_ATTEMPTS = 3
VALIDATION_RANKS = {"passed": 0, "": 1, "failed": 2}


class BestOfN(Mode):
    def begin(self) -> None:
        roles = len(self.options.roles)
        count = self.options.attempts or (max(roles, 2) if roles else USUAL_ATTEMPTS)
        self.run.round, message = 1, sections("Do the task above.", self.news())
        self.open_batch(f"{count} attempts are under way.")
        for number in range(1, count + 1):
            self.ask(str(number), "attempt", Turn.Access.WRITES, message, checks=None)

    def briefing(self, seat: str) -> str:
        return self.card.prompt

    def after_attempt(self, turns: list[Turn]) -> None:
        passed = sum(bool(turn.work and turn.work.validation == "passed") for turn in turns)
        validated = any(turn.work and turn.work.validation for turn in turns)
        finished = f"{sum(turn.finished for turn in turns)} of {len(turns)} attempts finished"
        checks = f", and {passed} passed validation" if validated else ""
        advice = "Pick one." if self.steps() else "None changed anything."
        self.rest(State.CHOICE, f"{finished}{checks}. {advice}")

    def steps(self) -> list[str]:
        return ["pick"] if self.latest_work(session__saved_work__file_count__gt=0) else []

    def follow_up_step(self) -> str:
        if self.run.state != State.SUCCEEDED:
            raise BadInput("pick an attempt first: a follow-up goes to its agent")
        return ""

    def on_pick(self, said: Said) -> None:
        """Those that are still at work are stopped."""
        turn = self.turns(seat=str(said.choice)).first()
        if turn is None:
            raise BadInput("choice must be the number of an attempt")
        assert turn.workspace
        if turn.is_active or turn.workspace.is_in_use():
            raise Conflict(f"attempt {turn.seat} has not ended yet")
        writers = self.card.runs.filter(workspace=turn.workspace, read_only=False)
        last = (
            writers.filter(session__saved_work__isnull=False, session__abandoned=False)
            .order_by("id")
            .last()
        )
        if not (last and last.session and last.session.saved_work.file_count):
            raise BadInput(f"attempt {turn.seat} changed nothing")
        self.run.result = last.session.saved_work
        finished = last.outcome in (Run.Outcome.CHANGED, Run.Outcome.NO_CHANGE)
        self.rest(State.SUCCEEDED, f"Attempt {turn.seat} was picked.", deliver=finished)

    def details(self) -> dict[str, Any]:
        shown = {each.id: each for each in TurnOut.all_of(self)}
        turns = sorted(self.turns(), key=lambda turn: _rank(turn, shown[turn.key]))
        for turn in turns:  # One that was paused has only what its earlier tries saved.
            if not turn.work and (earlier := self.latest_work(seat=turn.seat)):
                shown[turn.key].work = WorkOut.of(earlier)
        result = self.run.result
        attempts = [
            AttemptOut(
                number=int(turn.seat),
                rank=rank,
                picked=bool(result and result.session.workspace_id == turn.workspace_id),
                files=[file.path for file in turn.work.files.all()[:8]] if turn.work else [],
                turn=shown[turn.key],
            )
            for rank, turn in enumerate(turns, 1)
        ]
        return {"attempts": attempts}


def _rank(turn: Turn, shown: TurnOut) -> tuple[float, ...]:
    """Checks decide. Between equals, the smaller change, and then the cheaper."""
    work = turn.work
    if not (work and work.file_count):
        return (2,)
    return (
        not turn.finished,
        VALIDATION_RANKS[work.validation],
        reviewers_verdict(work) == "fail",
        work.additions + work.deletions,
        shown.cost_usd or 0,
    )
