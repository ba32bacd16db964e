"""What /metrics says. The reference of the series is made from their HELP text."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import accumulate

from django.conf import settings
from django.db.models import Count, Min
from django.utils import timezone
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from audit.models import Event
from dispatch.models import Call, Freeze, Worker
from dispatch.policy.endings import OPEN, Status
from secondkey.operations.telemetry.totals import BUCKETS, Totals, caught_up

USAGE = {
    "turns": "Model messages that agents sent as turns.",
    "tokens": "Tokens that agents reported.",
    "cost": "What the reported tokens cost, at the catalog's prices.",
}
HISTOGRAMS = {
    "tool": (
        "Time spent running the tool, over all attempts. "
        "`start` is `cold`, `warm`, `restored`, `kept` or `none`.",
        ["tool", "start"],
    ),
    "queue": ("Time that a call waited for a thread.", []),
    "approval": ("Time from a hold to its approval or rejection.", []),
}


def exposition(tenants: list[str]) -> bytes:
    return generate_latest(Reading(tenants))


@dataclass
class Reading(Collector):
    tenants: list[str]

    def collect(self) -> Iterator[Metric]:
        counted = {tenant: caught_up(tenant) for tenant in self.tenants}
        since = timezone.now() - timedelta(seconds=settings.LEASE_SECONDS)
        return families(counted, workers=Worker.objects.filter(seen_at__gt=since).count())


def families(counted: dict[str, tuple[Totals, int]], *, workers: int) -> Iterator[Metric]:
    """Every series. With no tenants it needs no database."""
    totals = {tenant: each for tenant, (each, _) in counted.items()}
    yield from _counters(totals)
    yield from _histograms(totals)
    yield from _waiting(list(counted))
    yield from _health({tenant: behind for tenant, (_, behind) in counted.items()})
    yield GaugeMetricFamily("secondkey_workers", "Live workers, in the whole instance.", workers)


def _counters(totals: dict[str, Totals]) -> Iterator[Metric]:
    labels = ["tenant", "tool", "status", "error_class"]
    calls = CounterMetricFamily("secondkey_calls", "Calls that have ended.", labels=labels)
    for tenant, each in totals.items():
        for values, count in sorted(each.calls.items()):
            calls.add_metric([tenant, *values], count)
    yield calls
    for measure, meaning in USAGE.items():
        family = CounterMetricFamily(f"secondkey_{measure}", meaning, labels=["tenant"])
        for tenant, each in totals.items():
            family.add_metric([tenant], each.usage[measure])
        yield family


def _histograms(totals: dict[str, Totals]) -> Iterator[Metric]:
    for name, (meaning, labels) in HISTOGRAMS.items():
        family = HistogramMetricFamily(f"secondkey_{name}_seconds", meaning, labels=["tenant", *labels])
        bounds = [*(str(float(bound)) for bound in BUCKETS[name]), "+Inf"]
        for tenant, each in totals.items():
            for (histogram, *values), (*counts, seconds) in sorted(each.timings.items()):
                if histogram == name:
                    buckets = list(zip(bounds, accumulate(counts), strict=True))
                    family.add_metric([tenant, *values], buckets, seconds)
        yield family


def _waiting(tenants: list[str]) -> Iterator[Metric]:
    labels = ["tenant", "status"]
    count = GaugeMetricFamily(
        "secondkey_open_calls", "Calls that are queued, held, running or `unknown` now.", labels=labels
    )
    age = GaugeMetricFamily(
        "secondkey_oldest_open_call_seconds",
        "The longest that an open call has had its status.",
        labels=labels,
    )
    statuses, now = (*OPEN, Status.UNKNOWN), timezone.now()
    for tenant in tenants:
        calls = Call.objects.filter(tenant_id=tenant, status__in=statuses).values_list("status")
        found = {status: rest for status, *rest in calls.annotate(Count("id"), Min("changed_at"))}
        for status in statuses:
            number, oldest = found.get(status, (0, now))
            count.add_metric([tenant, status.value], number)
            age.add_metric([tenant, status.value], max(0, (now - oldest).total_seconds()))
    yield from (count, age)


def _health(behind: dict[str, int]) -> Iterator[Metric]:
    freezes = GaugeMetricFamily("secondkey_freezes", "Freezes in force.", labels=["tenant"])
    unsealed = GaugeMetricFamily(
        "secondkey_unsealed_events", "Events that wait to be sealed.", labels=["tenant"]
    )
    uncounted = GaugeMetricFamily(
        "secondkey_uncounted_events",
        "A backlog of events that later scrapes will add to the counters.",
        labels=["tenant"],
    )
    for tenant, events in behind.items():
        freezes.add_metric([tenant], Freeze.objects.filter(tenant_id=tenant).count())
        unsealed.add_metric([tenant], Event.objects.filter(tenant=tenant, position=None).count())
        uncounted.add_metric([tenant], events)
    yield from (freezes, unsealed, uncounted)
