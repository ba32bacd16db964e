"""The live view's charts, added up by the database from the audit's call records."""

import math
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db.models import BigIntegerField, Count, F, FloatField, Value
from django.db.models.functions import Cast, Coalesce, Ln, Round
from django.http import QueryDict

from audit.models import CallRecord
from audit.search.records import key_at
from dispatch.policy.endings import OPEN
from secondkey_common.templatetags.display import milliseconds

COLUMNS = 40
# By the name in the address: the words, and one column's width.
SPANS = {
    "10m": ("10 min", timedelta(seconds=15)),
    "1h": ("hour", timedelta(seconds=90)),
    "24h": ("day", timedelta(minutes=36)),
}
USUAL_SPAN = "10m"
# Latencies are counted in bands, each about 5% wider than the last, since SQLite has no percentiles.
BANDS_PER_E = 20
RATE_TONES = {"succeeded": "good", "open": "warn", "other": "plain"}
ERROR_TONES = {"model": "plain", "policy": "warn", "tool": "bad", "sandbox": "odd", "gateway": "info"}


class Block(NamedTuple):
    """In the chart's own units: a column is 10 wide and the height is 100."""

    x: int
    y: float
    height: float
    tone: str


@dataclass(frozen=True)
class Chart:
    title: str
    headline: str
    top: str  # what the full height stands for
    blocks: list[Block]
    legend: list[tuple[str, str, str]]  # words, colour and figure


class Group(NamedTuple):
    column: int
    status: str
    error_class: str
    band: float | None  # None if its tool has not run
    calls: int


def span_in(query: QueryDict) -> str:
    return span if (span := query.get("span", "")) in SPANS else USUAL_SPAN


def charts(tenant: str, now: datetime, span: str = USUAL_SPAN) -> list[Chart]:
    step = SPANS[span][1]
    groups = _groups(tenant, now, step)
    return [_rate(groups, step), _errors(groups, step), _latency(groups)]


def _groups(tenant: str, now: datetime, step: timedelta) -> list[Group]:
    """A call counts when it ended, however long it was held. Until then it counts when it was proposed."""
    # Columns keep to the clock, so that they do not shimmer from one drawing to the next.
    start = now - (now - datetime.min.replace(tzinfo=UTC)) % step - step * (COLUMNS - 1)
    first, width = key_at(start), key_at(start + step) - key_at(start)
    took = Cast(Coalesce("total_ms", Value(0.0)), BigIntegerField())
    ended = F("key") - first + took * (key_at(start + timedelta(milliseconds=1)) - first)
    before_tool = [Coalesce(name, Value(0.0)) for name in ("queue_ms", "start_ms", "inspect_ms")]
    worked = sum(before_tool, F("run_ms") + Value(1.0))
    records = CallRecord.objects.filter(tenant=tenant, changed_at__gte=start).alias(ended=ended)
    records = records.filter(ended__gte=0, ended__lt=width * COLUMNS).annotate(
        column=F("ended") / width,
        band=Round(Ln(worked, output_field=FloatField()) * BANDS_PER_E),
    )
    counted = records.values_list("column", "status", "error_class", "band").annotate(calls=Count("*"))
    return [Group(*row) for row in counted]


def _stacked(counts: Counter[tuple[int, str]], tones: dict[str, str]) -> tuple[list[Block], int]:
    top = max(sum(counts[column, name] for name in tones) for column in range(COLUMNS))
    blocks = []
    for column in range(COLUMNS):
        y = 100.0
        for name, tone in tones.items():
            if count := counts[column, name]:
                y -= 100 * count / top
                blocks.append(Block(column * 10, round(y, 1), round(100 * count / top, 1), tone))
    return blocks, top


def _counted(title: str, counts: Counter[tuple[int, str]], tones: dict[str, str], step: timedelta) -> Chart:
    blocks, top = _stacked(counts, tones)
    sums = {name: sum(counts[column, name] for column in range(COLUMNS)) for name in tones}
    legend = [(name, tones[name], f"{count:,}") for name, count in sums.items() if count]
    width = f"{step.seconds} s" if step.seconds % 60 else f"{step.seconds // 60} min"
    return Chart(title, f"{counts.total():,}", f"{top:,} in {width}" if top else "", blocks, legend)


def _rate(groups: list[Group], step: timedelta) -> Chart:
    counts: Counter[tuple[int, str]] = Counter()
    for group in groups:
        name = "succeeded" if group.status == "succeeded" else "open" if group.status in OPEN else "other"
        counts[group.column, name] += group.calls
    return _counted("Calls", counts, RATE_TONES, step)


def _errors(groups: list[Group], step: timedelta) -> Chart:
    counts: Counter[tuple[int, str]] = Counter()
    for group in groups:
        if group.error_class in ERROR_TONES and group.status not in OPEN:
            counts[group.column, group.error_class] += group.calls
    return _counted("Errors by class", counts, ERROR_TONES, step)


def _percentile(groups: list[Group], share: float) -> float:
    """In milliseconds."""
    bands = sorted((group.band, group.calls) for group in groups if group.band is not None)
    remaining = share * sum(calls for _, calls in bands)
    for band, calls in bands:
        remaining -= calls
        if remaining <= 0:
            return math.exp(band / BANDS_PER_E) - 1
    return 0


def _latency(groups: list[Group]) -> Chart:
    columns = [[group for group in groups if group.column == column] for column in range(COLUMNS)]
    levels = [("p95", "faint", 0.95), ("p50", "info", 0.5)]
    top = max(_percentile(column, 0.95) for column in columns)
    if not top:
        return Chart("Median latency", "none", "", [], [])
    blocks = [
        Block(place * 10, 100 - height, height, tone)
        for place, column in enumerate(columns)
        for _, tone, share in levels
        if (height := round(100 * _percentile(column, share) / top, 1))
    ]
    legend = [(name, tone, milliseconds(_percentile(groups, share))) for name, tone, share in levels[::-1]]
    return Chart("Median latency", legend[0][2], milliseconds(top), blocks, legend)
