"""A mode's state for the API, for a terminal, and as a chart."""

from collections import defaultdict
from dataclasses import dataclass

from admin_policy.errors import NotFound
from admin_policy.text import one_line
from cards.models import Card, RunStatus, Turn
from cards.modes import steps
from cards.modes.catalogue import mode_of
from cards.modes.schemas import ModeStateOut, RemarkOut, TurnOut
from sessions.models import SavedWork, Session

WIDTH, HEIGHT, MARGIN = 600, 160, 14


def state_of(card: Card) -> ModeStateOut | None:
    if not card.mode_run:
        return None
    mode = mode_of(card)
    chat = [
        RemarkOut(
            seat=each.seat or None, text=each.text, heard=each.heard, created_at=each.created_at
        )
        for each in mode.run.remarks.all()
    ]
    return ModeStateOut(
        state=mode.run.state,
        note=mode.run.note,
        round=mode.run.round,
        steps=steps.offered(mode),
        turns=TurnOut.all_of(mode),
        chat=chat,
        **mode.details(),
    )


def work_of_attempt(card: Card, number: int) -> SavedWork | None:
    mode = mode_of(card) if card.mode_run else None
    if not (mode and mode.turns(kind="attempt", seat=str(number)).exists()):
        raise NotFound(f"{card} has no best-of-N attempt {number}")
    return mode.latest_work(seat=str(number))


def earlier_work(card: Card) -> dict[int, dict[str, str]]:
    """By attempt, the sessions with what the card's earlier modes made, each under a label."""
    earlier = card.mode_runs.exclude(pk=card.mode_run_id or 0)
    found: dict[int, dict[str, str]] = defaultdict(dict)
    for attempt, pk in earlier.exclude(result=None).values_list("lead__attempt", "result__session"):
        found[attempt]["Its result"] = Session.key_for(pk)
    written = Turn.objects.filter(
        mode_run__in=earlier, access=Turn.Access.WRITES, session__saved_work__file_count__gt=0
    )
    for attempt, seat, pk in written.order_by("id").values_list("attempt", "seat", "session"):
        found[attempt][f"The work of {seat}"] = Session.key_for(pk)
    return dict(found)


def progress_of(state: ModeStateOut) -> list[str]:
    lines = [state.note]
    lines += [f"Attempt {each.number}: {_facts_of(each.turn)}" for each in state.attempts]
    for each in state.rounds:
        if votes := [f"{vote.member} {vote.vote}" for vote in each.votes if vote.vote]:
            lines.append(f"Round {each.number}: {', '.join(votes)}")
    for row in state.iterations:
        metric = "" if row.metric is None else f", metric {row.metric:g}"
        lines.append(f"Iteration {row.number}: {row.verdict}{metric}")
    for number, option in enumerate(state.question.options if state.question else [], 1):
        recommended = state.question and number == state.question.recommended
        lines.append(f"{number}. {option}{' (recommended)' if recommended else ''}")
    lines += [
        f"v{each.number}: {each.reason}{' (promoted)' if each.promoted else ''}"
        for each in state.versions
    ]
    return [one_line(line) for line in lines]


def _facts_of(turn: TurnOut) -> str:
    facts = [turn.agent, "starting" if turn.status == RunStatus.LEASING else turn.status]
    if work := turn.work:
        facts += [f"+{work.additions} -{work.deletions}", f"validation {work.validation or 'none'}"]
    facts += [f"${turn.cost_usd:.2f}" if turn.cost_usd else "", turn.problem]
    return ", ".join(filter(None, facts))


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    value: float
    number: int
    verdict: str


@dataclass(frozen=True)
class Chart:
    points: list[Point]
    kept: str
    """The line through what was kept, as an SVG list of points."""
    target: float


def chart_of(state: ModeStateOut) -> Chart | None:
    """Since the last baseline: an earlier goal may have measured something else."""
    starts = [index for index, row in enumerate(state.iterations) if row.verdict == "baseline"]
    rows = state.iterations[starts[-1] :] if starts else []
    measured = [(row, row.metric) for row in rows if row.metric is not None]
    if not (state.goal and measured):
        return None
    values = [state.goal.metric.target, *(value for _, value in measured)]
    low, span = min(values), (max(values) - min(values)) or 1
    first, count = rows[0].number, max(rows[-1].number - rows[0].number, 1)

    def height(value: float) -> float:
        return round(HEIGHT - MARGIN - (value - low) / span * (HEIGHT - 2 * MARGIN), 1)

    def across(number: int) -> float:
        return round(MARGIN + (number - first) / count * (WIDTH - 2 * MARGIN), 1)

    points = [
        Point(across(row.number), height(value), value, row.number, row.verdict)
        for row, value in measured
    ]
    kept = " ".join(f"{p.x},{p.y}" for p in points if p.verdict in ("baseline", "advance"))
    return Chart(points, kept, height(state.goal.metric.target))
