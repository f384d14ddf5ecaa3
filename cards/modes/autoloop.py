"""A plan that a person approves, then iterations toward a metric that Crabfleet measures."""

from typing import Any

from admin_policy.text import sections
from cards.delivery import repair
from cards.models import Iteration, RunStatus, Turn
from cards.modes import autoloop_prompts as prompts
from cards.modes.base import Mode, Said, State, source
from cards.modes.goals import Goal, number_in
from cards.modes.options import OWN_SEAT
from cards.modes.replies import block_in, quoted, split_block, tagged_word
from cards.modes.schemas import IterationOut
from sessions.models import SavedWork, Workflow

Verdict = Iteration.Verdict
KEPT = (Verdict.BASELINE, Verdict.ADVANCE)


class Autoloop(Mode):
    tries = 3

    @property
    def goal(self) -> Goal:
        return Goal.model_validate(self.run.agreed)

    @property
    def last_round(self) -> int:
        return self.run.first_round + (self.options.rounds or self.goal.iterations) - 1

    def checks(self) -> list[str] | None:
        return self.goal.gates if self.run.agreed else None

    def briefing(self, seat: str) -> str:
        chat = self.chat_so_far() if seat == "planner" else ""
        return sections(self.card.prompt, prompts.ROLES[seat], chat)

    def begin(self) -> None:
        self.open_batch("The Planner is thinking.")
        message = sections(prompts.PLAN, self._ledger(), self.news())
        self.ask("planner", "plan", Turn.Access.READS, message, sources=[source(self.run.result)])

    def read(self, turn: Turn) -> Any:
        if turn.kind == "review":
            return tagged_word(turn.summary, "verdict", ["advance", "hold", "rollback"])
        if turn.kind == "plan" and split_block(turn.summary)[1] is not None:
            validation = Workflow.settings_of(self.card.repo).validation
            return block_in(turn.summary, Goal).including(validation).model_dump()
        return None

    def after_plan(self, turns: list[Turn]) -> None:
        [turn] = turns
        words = sections(split_block(turn.summary)[0], turn.error) or "Here is the plan."
        self.run.remarks.create(seat=turn.seat, text=words, heard=True)
        self.run.draft = turn.answer or self.run.draft
        if self.has_news():
            self.begin()
        elif self.run.draft:
            self.rest(State.PROPOSAL, "The Planner has a plan for you to approve.")
        elif self.run.agreed:
            self.rest(State.PAUSED, "The Planner has answered. The loop is paused.")
        else:
            self.rest(State.QUESTION, "The Planner is waiting for your reply.")

    def on_approve_plan(self, said: Said) -> None:
        self.run.agreed, self.run.draft = self.run.draft, None
        self.run.first_round = self.run.round + 1
        self.open_batch("Measuring where it starts.")
        self._measure("baseline", self.run.result, self.goal.gates)

    def after_baseline(self, turns: list[Turn]) -> None:
        [turn] = turns
        assert turn.work
        self._enter(Verdict.BASELINE, turn.work, _gate_failure(turn.work), turn)

    def iterate(self) -> None:
        last = self.run.iterations.latest("id")
        self.run.round = last.number + 1
        # An iteration that was broken off for a chat has its work taken up again.
        begun = self.latest_work(kind="code", round=self.run.round)
        held = last.work if last.verdict == Verdict.HOLD else None
        start = max(filter(None, [begun, held, self.run.result]), key=lambda work: work.pk)
        goal, outcome = prompts.describe(self.goal), prompts.OUTCOMES[last.verdict]
        message = sections(prompts.CODE, goal, self._ledger(), outcome, last.notes, self.news())
        self.open_batch(f"{self._which()}: the Coder is at work.")
        self.ask("coder", "code", Turn.Access.WRITES, message, sources=[source(start)])

    def after_code(self, turns: list[Turn]) -> None:
        work = turns[0].work
        assert work
        baseline = self.run.iterations.filter(verdict=Verdict.BASELINE).latest("id")
        if trespass := self.goal.trespass(work, baseline.work):
            self._enter(Verdict.ROLLBACK, work, f"Crabfleet rolled it back: {trespass}.")
        else:
            self.open_batch(f"{self._which()}: running the gates and the metric.")
            self._measure("measure", work, self.goal.gates_after(baseline.work))

    def after_measure(self, turns: list[Turn]) -> None:
        """Only work that Crabfleet's own figures allow goes to the Reviewer."""
        [turn] = turns
        work, value, best = turn.work, number_in(turn.measured), self._best()
        assert work
        if failure := _gate_failure(work):
            # While the gates have never passed, a step toward them is no regression.
            verdict = Verdict.HOLD if best.gates == "failed" else Verdict.ROLLBACK
            self._enter(verdict, work, failure, turn)
        elif value is None:
            self._enter(Verdict.HOLD, work, "The metric's command failed, or gave no number.", turn)
        elif best.gates != "failed" and self.goal.metric.is_worse(value, best.metric):
            self._enter(Verdict.ROLLBACK, work, f"The metric got worse: {value:g}.", turn)
        else:
            report = quoted(self.turns(kind="code").latest("id"))
            question = prompts.REVIEW.format(since=best.work.head_commit, value=value)
            message = sections(question, prompts.describe(self.goal), self._ledger(), report)
            self.open_batch(f"{self._which()}: the Reviewer is looking.")
            self.ask("reviewer", "review", Turn.Access.READS, message, sources=[source(work)])

    def after_review(self, turns: list[Turn]) -> None:
        measurement = self.turns(kind="measure").latest("id")
        assert measurement.work
        verdict = Verdict(turns[0].answer or Verdict.HOLD)
        self._enter(verdict, measurement.work, quoted(turns[0]), measurement)

    def steps(self) -> list[str]:
        if self.run.state != State.WORKING:
            return ["message", *(["approve_plan"] if self.run.draft else [])]
        iterating = self.run.agreed and not self.turns(batch=self.run.batch, kind="plan").exists()
        return ["message", *(["pause"] if iterating and not self.run.pause_wanted else [])]

    def on_message(self, said: Said) -> None:
        """At rest it goes to the Planner, and otherwise to whoever is next."""
        super().on_message(said)
        if self.run.state != State.WORKING:
            self.begin()

    def on_pause(self, said: Said) -> None:
        self.run.pause_wanted = True
        self.run.save()

    def can_resume(self) -> bool:
        between = self.run.state in (State.PAUSED, State.LIMIT, State.PROPOSAL)
        return super().can_resume() or (between and self.run.agreed is not None)

    def on_resume(self, said: Said) -> None:
        if self.unfinished_turns() and not self.was_built_on():
            super().on_resume(said)
        elif self.turns(kind="baseline").latest("id").status != RunStatus.COMPLETED:
            self.run.draft = self.run.agreed
            self.on_approve_plan(said)
        else:
            if self.run.iterations.filter(number__gte=self.last_round).exists():
                self.run.first_round = self.run.round + 1
            self.run.draft = None
            self.iterate()

    def details(self) -> dict[str, Any]:
        iterations = self.run.iterations.select_related("work__session")
        return {
            "goal": self.run.agreed and self.goal,
            "proposed_goal": self.run.draft and Goal.model_validate(self.run.draft),
            "iterations": [IterationOut.of(each) for each in iterations],
            "pausing": self.run.pause_wanted,
        }

    def _measure(self, kind: str, work: SavedWork | None, gates: list[str]) -> None:
        """In a checkout and a home that the Coder has never been in."""
        start, metric = [source(work)], self.goal.metric.command
        self.ask(OWN_SEAT, kind, Turn.Access.CHECKS, sources=start, checks=gates, measure=metric)

    def _enter(
        self, verdict: Verdict, work: SavedWork, notes: str, measurement: Turn | None = None
    ) -> None:
        """Write the ledger's next line, then stop or go on."""
        run, metric = self.run, self.goal.metric
        value = number_in(measurement.measured) if measurement else None
        facts = {"metric": value, "gates": work.validation, "notes": notes}
        run.iterations.create(number=run.round, verdict=verdict, work=work, **facts)
        run.result = work if verdict in KEPT else run.result
        pausing, run.pause_wanted = run.pause_wanted, False
        if verdict in KEPT and work.validation != "failed" and metric.is_met_by(value):
            note = f"The target of {metric.target:g} was reached: the metric is {value:g}."
            note += " Your last message has not been heard." if self.has_news() else ""
            self.rest(State.SUCCEEDED, note, deliver=not (pausing or self.has_news()))
        elif run.round >= self.last_round:
            note = f"The iteration limit was reached, short of the target of {metric.target:g}."
            self.rest(State.LIMIT, note)
        elif pausing:
            self.rest(State.PAUSED, f"Paused after iteration {run.round}.")
        else:
            self.iterate()

    def _best(self) -> Iteration:
        return self.run.iterations.filter(verdict__in=KEPT).latest("id")

    def _which(self) -> str:
        return f"Iteration {self.run.round} of {self.last_round}"

    def _ledger(self) -> str:
        lines = [
            f"- {each}: {each.verdict}, metric {'unknown' if each.metric is None else each.metric}"
            for each in self.run.iterations.all()
        ]
        return "\n".join(["## The ledger\n", *lines]) if lines else ""


def _gate_failure(work: SavedWork) -> str:
    return sections(*(finding.section for finding in repair.local_findings(work)))
