"""The fleet in numbers, for Prometheus. No label holds anyone's private text.

They are read from the database at each scrape, so every web process gives the same.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from django.db.models import Count, Min, QuerySet, Sum
from django.utils import timezone
from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from admin_policy.models import Policy, Reconciliation
from cards.models import Card, Delivery, Lane, Run, RunStatus
from crabfleet.operations import readiness, request_times
from sessions.models import Archive, Machine, Session, Status, Usage

TOKEN_KINDS = ("input", "cached", "cache_write", "output")


def registry() -> CollectorRegistry:
    everything = CollectorRegistry()
    everything.register(FleetCollector())
    request_times.register(everything)
    return everything


class FleetCollector(Collector):
    def collect(self) -> Iterator[Metric]:
        findings = readiness.findings()
        yield gauges("ready", "Whether a part passes its readiness check.", "part", findings)
        if findings["database"] and findings["migrations"]:
            yield from _work()
            yield from _machines()
            yield from _delays()
            yield from _spending()


def gauges(name: str, meaning: str, label: str, values: dict[str, Any]) -> Metric:
    family = GaugeMetricFamily(f"crabfleet_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"crabfleet_{name}", meaning, value)


def _counted(name: str, rows: QuerySet[Any], field: str, choices: Iterable[str]) -> Metric:
    counts = dict(rows.order_by().values_list(field).annotate(Count("pk")))
    values = {choice: counts.get(choice, 0) for choice in choices}
    return gauges(name, f"{name.capitalize()}, by {field}.", field, values)


def _work() -> Iterator[Metric]:
    yield _counted("sessions", Session.objects.filter(removed=False), "status", Status.values)
    yield _counted("cards", Card.objects.filter(archived_at=None), "lane", Lane.values)
    yield _counted("runs", Run.objects.all(), "status", RunStatus.values)
    yield _counted("deliveries", Delivery.objects.all(), "state", Delivery.State.values)
    yield gauge("run_cap", "How many agents may work on cards at once.", Policy.current().cap)


def _machines() -> Iterator[Metric]:
    readings: dict[str, tuple[str, Callable[[Machine], float | None]]] = {
        "reachable": ("Whether a machine is being heard.", lambda each: not each.is_lost),
        "sessions": ("A machine's unfinished sessions.", lambda each: each.session_count),
        "load": ("A machine's load, for each core.", lambda each: each.load / each.cores),
        "memory_free_mebibytes": ("A machine's free memory.", lambda each: each.memory_free_mb),
        "disk_free_mebibytes": ("A machine's free disk.", lambda each: each.disk_free_mb),
    }
    machines = Machine.objects.all()
    for name, (meaning, read) in readings.items():
        yield gauges(
            f"machine_{name}", meaning, "machine", {m.name: read(m) or 0 for m in machines}
        )


def _delays() -> Iterator[Metric]:
    now = timezone.now()
    queued = Run.objects.filter(status=RunStatus.QUEUED).aggregate(since=Min("created_at"))
    waited = (now - (queued["since"] or now)).total_seconds()
    yield gauge("oldest_queued_run_seconds", "How long the first queued run has waited.", waited)
    record = Reconciliation.objects.first()
    yield gauge(
        "reconciled_timestamp_seconds",
        "When beat, the broker and a worker last ran the reconciler, which is due each minute.",
        record.last_run_at.timestamp() if record else 0,
    )
    behind = Archive.objects.filter(is_final=False).exclude(session__stopped_at=None).count()
    yield gauge("unfinished_archives", "Ended sessions whose archive is not final.", behind)


def _spending() -> Iterator[Metric]:
    sums = {kind: Sum(f"{kind}_tokens") for kind in TOKEN_KINDS}
    totals = Usage.objects.aggregate(dollars=Sum("cost"), **sums)
    meaning = "Tokens of models' replies. Those of input include the cached."
    tokens = CounterMetricFamily("crabfleet_model_tokens", meaning, labels=["kind"])
    for kind in TOKEN_KINDS:
        tokens.add_metric([kind], totals[kind] or 0)
    yield tokens
    meaning = "What those replies cost, where the price is known."
    yield CounterMetricFamily("crabfleet_model_dollars", meaning, float(totals["dollars"] or 0))
