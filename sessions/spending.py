"""What the model's replies cost, and when a budget says stop."""

from dataclasses import asdict, dataclass
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Any

from django.db import transaction
from django.db.models import Count, Q, QuerySet, Sum
from django.dispatch import Signal
from django.utils import timezone

from admin_policy.models import Policy, User
from sessions.models import DailyUsage, ModelPrice, Session, Usage
from sessions.wire.reports import Spending

MILLION = 1_000_000
SUMS = {
    "input_sum": Sum("input_tokens", default=0),
    "cached_sum": Sum("cached_tokens", default=0),
    "output_sum": Sum("output_tokens", default=0),
    "cost_sum": Sum("cost", default=0),
    "unpriced": Count("id", filter=Q(cost=None)),
}

# Sent with `session`. A receiver returns the reason for which it must not call the model, if any.
asked_to_pause = Signal()


@dataclass(frozen=True)
class Total:
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    known_cost: Decimal = Decimal(0)
    unpriced_replies: int = 0

    @classmethod
    def from_sums(cls, row: dict[str, Any]) -> "Total":
        return cls(*(row[name] for name in SUMS))

    @classmethod
    def of(cls, usage: QuerySet[Usage]) -> "Total":
        return cls.from_sums(usage.aggregate(**SUMS))

    def __add__(self, other: "Total") -> "Total":
        return Total(*(mine + vars(other)[name] for name, mine in vars(self).items()))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost_usd(self) -> float | None:
        """For the API. None if the price of any reply is unknown."""
        return None if self.unpriced_replies else float(self.known_cost)

    def __str__(self) -> str:
        if not self.unpriced_replies:
            return dollars(self.known_cost)
        return f"{dollars(self.known_cost)} + unknown" if self.known_cost else "unknown"


def totals_by(usage: QuerySet[Usage], *fields: str) -> list[tuple[dict[str, Any], Total]]:
    """The dearest first."""
    rows = usage.values(*fields).annotate(**SUMS).order_by("-cost_sum", "-input_sum")
    return [(row, Total.from_sums(row)) for row in rows]


def dollars(amount: Decimal) -> str:
    return "<$0.01" if 0 < amount < Decimal("0.005") else f"${amount:,.2f}"


def record(session: Session, replies: list[Spending]) -> None:
    """A reply that is reported twice is counted once. A child's counts as its patron's."""
    rows = [
        Usage(
            session_id=session.patron_id or session.pk,
            time=datetime.fromtimestamp(reply.time, UTC),
            **reply.model_dump(exclude={"time", "on_plan"}),
        )
        for reply in replies
    ]
    for row, reply in zip(rows, replies, strict=True):
        row.cost = Decimal(0) if reply.on_plan else _price(row)
    Usage.objects.bulk_create(rows, ignore_conflicts=True)
    _sum_days_of(rows)


def price_what_was_unknown(model: str) -> None:
    rows = list(Usage.objects.filter(model=model, cost=None))
    for row in rows:
        row.cost = _price(row)
    Usage.objects.bulk_update(rows, ["cost"], batch_size=500)
    _sum_days_of(rows)


def _sum_days_of(changed: list[Usage]) -> None:
    for session, day in sorted({(row.session_id, row.time.date()) for row in changed}):
        repo = Session.objects.values_list("workspace__repo", flat=True).get(pk=session)
        start = datetime.combine(day, time.min, UTC)
        replies = Usage.objects.filter(
            session=session, time__gte=start, time__lt=start + timedelta(days=1)
        )
        with transaction.atomic():
            # Locked before it is summed, since children report for one patron side by side.
            sums, _ = DailyUsage.objects.select_for_update().get_or_create(
                session_id=session, day=day, defaults={"repo_id": repo}
            )
            DailyUsage.objects.filter(pk=sums.pk).update(**asdict(Total.of(replies)))


def _price(usage: Usage) -> Decimal | None:
    cached = min(usage.cached_tokens, usage.input_tokens)
    if own := ModelPrice.objects.filter(model=usage.model).first():
        fresh = usage.input_tokens - cached
        return (
            fresh * own.input + cached * own.cached_input + usage.output_tokens * own.output
        ) / MILLION
    import genai_prices  # Its tables take a tenth of a second to load.

    tokens = genai_prices.Usage(
        input_tokens=usage.input_tokens,
        cache_read_tokens=cached,
        cache_write_tokens=min(usage.cache_write_tokens, usage.input_tokens - cached),
        output_tokens=usage.output_tokens,
    )
    try:
        return genai_prices.calc_price(
            tokens, usage.model, genai_request_timestamp=usage.time
        ).total_price
    except LookupError:
        return None


def over_budget(usage: QuerySet[Usage], budget: Decimal | None, whose: str) -> str:
    if budget is None:
        return ""
    total = Total.of(usage)
    if total.unpriced_replies:  # Counting them as free would let the budget be passed unseen.
        model = usage.filter(cost=None).values_list("model", flat=True).first()
        advice = "An owner can add one in admin."
        return f"{whose} budget cannot be kept: {model} has no known price. {advice}"
    return f"{whose} budget of {dollars(budget)} is spent." if total.known_cost >= budget else ""


def start_of_today() -> datetime:
    return timezone.now().replace(hour=0, minute=0, second=0, microsecond=0)


def over_daily_budget(user: User) -> str:
    start = start_of_today()
    spenders = DailyUsage.objects.filter(day=start.date(), session__owner=user).values("session")
    today = Usage.objects.filter(session__in=spenders, time__gte=start)
    return over_budget(today, Policy.current().daily_budget, "Today's")


def pause_reason(session: Session) -> str:
    payer = session.patron or session
    answers = (answer for _, answer in asked_to_pause.send(Session, session=payer))
    return over_daily_budget(session.owner) or next(filter(None, answers), "")
