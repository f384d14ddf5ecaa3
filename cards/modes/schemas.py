"""A mode's state, as the API and the card's page show it."""

from typing import TYPE_CHECKING, Self

from pydantic import Field

from admin_policy.json_api import Shape, Time
from admin_policy.text import headline, shorten
from cards.models import Iteration, ModeRun, RunStatus, Turn, Version
from cards.modes.goals import Goal
from cards.modes.specs import Question, Spec
from sessions.models import SavedWork, Session, Usage
from sessions.spending import Total, totals_by

if TYPE_CHECKING:
    from cards.modes.base import Mode

SHOWN_LENGTH = 4000
SHOWN_TURNS = 200


class WorkOut(Shape):
    session_id: str = Field(description="Its page has the diff.")
    commit: str
    files: int
    additions: int
    deletions: int
    validation: str | None

    @classmethod
    def of(cls, work: SavedWork) -> Self:
        return cls(
            session_id=Session.key_for(work.session_id),
            commit=work.head_commit,
            files=work.file_count,
            additions=work.additions,
            deletions=work.deletions,
            validation=work.validation or None,
        )


class TurnOut(Shape):
    id: str
    seat: str
    kind: str
    round: int
    access: str = Field(description="`writes`, `reads`, or `checks` if no agent runs.")
    agent: str
    model: str
    status: str
    problem: str = Field(description="Why it failed, or what it waits for.")
    session_id: str | None
    started_at: Time | None
    ended_at: Time | None
    summary: str = Field(description="An excerpt. The session's transcript has the whole.")
    cost_usd: float | None = Field(description="With its earlier tries. Null if unknown.")
    work: WorkOut | None

    @classmethod
    def all_of(cls, mode: "Mode") -> list[Self]:
        """The latest of them, oldest first."""
        usage = Usage.objects.filter(session__run__turn__mode_run=mode.run)
        places = ("session__run__turn__batch", "session__run__turn__seat")
        costs = {tuple(map(row.get, places)): total for row, total in totals_by(usage, *places)}
        latest = mode.turns().defer("message", "session__prompt").reverse()[:SHOWN_TURNS]
        return [
            cls._of(turn, mode, costs.get((turn.batch, turn.seat), Total()))
            for turn in reversed(list(latest))
        ]

    @classmethod
    def _of(cls, turn: Turn, mode: "Mode", cost: Total) -> Self:
        runner = turn.session or mode.role(turn.seat)
        has_agent = turn.access != Turn.Access.CHECKS
        held = turn.not_before and f"It goes on at {turn.not_before:%b %d, %H:%M} UTC."
        copied = ("seat", "kind", "round", "access", "status", "started_at", "ended_at")
        return cls(
            **{name: getattr(turn, name) for name in copied},
            id=turn.key,
            agent=runner.agent if has_agent else "",
            model=runner.model if has_agent else "",
            problem=(held or turn.waiting_for) if turn.status == RunStatus.QUEUED else turn.error,
            session_id=turn.session.key if turn.session else None,
            summary=shorten(turn.summary, SHOWN_LENGTH),
            cost_usd=cost.cost_usd,
            work=WorkOut.of(turn.work) if turn.work else None,
        )


class AttemptOut(Shape):
    number: int
    rank: int
    picked: bool
    files: list[str] = Field(description="The first few.")
    turn: TurnOut


class VoteOut(Shape):
    member: str
    vote: str | None = Field(description="`yes`, `no` or `missing`. Null until it is known.")

    @classmethod
    def of(cls, member: str, turn: Turn | None) -> Self:
        ended = turn and turn.status in (RunStatus.COMPLETED, RunStatus.FAILED)
        return cls(member=member, vote=(turn.answer or "missing") if turn and ended else None)


class RoundOut(Shape):
    number: int
    votes: list[VoteOut]
    validation: str | None


class IterationOut(Shape):
    number: int
    verdict: str
    metric: float | None
    gates: str | None
    notes: str
    work: WorkOut

    @property
    def headline(self) -> str:
        return headline(self.notes.lstrip("> "), 90)

    @classmethod
    def of(cls, iteration: Iteration) -> Self:
        return cls(
            number=iteration.number,
            verdict=iteration.verdict,
            metric=iteration.metric,
            gates=iteration.gates or None,
            notes=shorten(iteration.notes, SHOWN_LENGTH),
            work=WorkOut.of(iteration.work),
        )


class VersionOut(Shape):
    number: int
    reason: str
    promoted: bool
    work: WorkOut

    @classmethod
    def of(cls, version: Version, run: ModeRun) -> Self:
        promoted, work = version.work_id == run.result_id, WorkOut.of(version.work)
        return cls(number=version.number, reason=version.reason, promoted=promoted, work=work)


class ServingOut(Shape):
    session_id: str
    status: str
    problem: str
    url: str | None = Field(description="A path for a signed-in browser, once the app listens.")


class RemarkOut(Shape):
    seat: str | None = Field(description="Null for a person.")
    text: str
    heard: bool
    created_at: Time


class ModeStateOut(Shape):
    state: str
    note: str
    round: int
    steps: list[str] = Field(description="The mode's actions that are possible now.")
    turns: list[TurnOut]
    chat: list[RemarkOut]
    attempts: list[AttemptOut] = []
    members: list[str] = []
    rounds: list[RoundOut] = []
    goal: Goal | None = None
    proposed_goal: Goal | None = None
    iterations: list[IterationOut] = []
    pausing: bool = False
    spec: Spec | None = None
    question: Question | None = None
    versions: list[VersionOut] = []
    serving: ServingOut | None = None
