"""Running totals for /metrics, added up from the audit log when someone scrapes.

No process counts for itself, so every process on every host gives the same figures, a restart loses
nothing, and a call pays nothing. Totals are stored together with the position that they reach, so two
scrapes at once may repeat work but never count an event twice.
"""

import json
from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field

from django.core.cache import cache
from django.db.models import Max, QuerySet

from audit.events import Kind
from audit.models import CallRecord, Event
from secondkey.operations.telemetry.calls import UNKNOWN_TOOL

MOST_TOOLS = 100
OTHER_TOOLS = "(other)"
MOST_EVENTS_IN_A_SCRAPE = 100_000
# In seconds.
BUCKETS = {
    "tool": (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
    "queue": (0.005, 0.025, 0.1, 0.5, 2.5, 10, 60),
    "approval": (10, 30, 60, 300, 900, 3600, 4 * 3600, 24 * 3600),
}


@dataclass
class Totals:
    reached: int  # the position of the last event that was counted
    tools: set[str] = field(default_factory=set)  # those that have a label of their own
    calls: Counter[tuple[str, str, str]] = field(default_factory=Counter)  # by tool, status and error class
    usage: dict[str, float] = field(default_factory=lambda: {"turns": 0, "tokens": 0, "cost": 0})
    # By histogram and labels: the count in each bucket, then the count above them all, then the sum.
    timings: dict[tuple[str, ...], list[float]] = field(default_factory=dict)

    def observe(self, milliseconds: float | None, histogram: str, *labels: str) -> None:
        if milliseconds is not None:
            buckets, seconds = BUCKETS[histogram], max(milliseconds, 0) / 1000
            cells = self.timings.setdefault((histogram, *labels), [0] * (len(buckets) + 2))
            cells[bisect_left(buckets, seconds)] += 1
            cells[-1] += seconds

    def label_for(self, tool: str, effect: str) -> str:
        if not effect:
            return UNKNOWN_TOOL
        if len(self.tools) < MOST_TOOLS:
            self.tools.add(tool)
        return tool if tool in self.tools else OTHER_TOOLS


def caught_up(tenant: str) -> tuple[Totals, int]:
    """The tenant's totals, and how many sealed events they have yet to count."""
    key = f"metrics:1:{tenant}"  # the number changes with the shape of Totals, or with BUCKETS
    stored = cache.get(key)
    sealed = Event.objects.filter(tenant=tenant, position__isnull=False, position__gte=0)
    latest = sealed.aggregate(latest=Max("position", default=-1))["latest"]
    totals = Totals(**stored) if stored else Totals(reached=max(-1, latest - MOST_EVENTS_IN_A_SCRAPE))
    if (end := min(latest, totals.reached + MOST_EVENTS_IN_A_SCRAPE)) > totals.reached:
        events = sealed.filter(position__gt=totals.reached, position__lte=end)
        _add_calls(totals, events)
        _add_turns(totals, events)
        totals.reached = end
        cache.set(key, vars(totals), timeout=None)
    return totals, latest - totals.reached


def _add_calls(totals: Totals, events: QuerySet[Event]) -> None:
    ended = events.filter(kind=Kind.CALL_FINISHED).values("call_id")
    columns = ("tool", "effect", "status", "error_class", "start", "run_ms", "queue_ms", "decision_ms")
    for call in CallRecord.objects.filter(id__in=ended).order_by("key").values_list(*columns, named=True):
        tool = totals.label_for(call.tool, call.effect)
        totals.calls[tool, call.status, call.error_class] += 1
        totals.observe(call.run_ms, "tool", tool, call.start or "none")
        totals.observe(call.queue_ms, "queue")
        totals.observe(call.decision_ms, "approval")


def _add_turns(totals: Totals, events: QuerySet[Event]) -> None:
    for payload in events.filter(kind=Kind.TURN_RECEIVED).values_list("payload", flat=True):
        used = {**json.loads(payload or "{}"), "turns": 1}
        for measure in totals.usage:
            totals.usage[measure] += used.get(measure, 0)
