"""Facets and the histogram. They count the newest matches only, so that their cost has a ceiling."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice

from audit.search import finder, terms
from audit.search.plan import Plan
from audit.search.records import time_of

MOST_COUNTED, MOST_IN_A_FACET, MOST_BARS = 10_000, 6, 60
_CALL_FACETS = {
    **{name: [name] for name in ("status", "tool", "agent", "principal")},
    "approver": ["approvers"],
    "rule": ["rules", "holds"],
    "error": ["error_code"],
}
_HOUR, _DAY = 3600, 86400
_STEPS = (1, 5, 15, 60, 300, 900, _HOUR, 3 * _HOUR, 12 * _HOUR, _DAY, 2 * _DAY, 7 * _DAY, 28 * _DAY)


@dataclass(frozen=True)
class Bar:
    start: datetime
    end: datetime
    count: int


@dataclass(frozen=True)
class Overview:
    counted: int
    complete: bool  # False when there are older matches than those counted
    facets: dict[str, list[tuple[str, int]]]
    histogram: list[Bar]


def overview(plan: Plan) -> Overview:
    keys = list(islice(finder.matching(plan, expected=MOST_COUNTED + 1), MOST_COUNTED + 1))
    counted = keys[:MOST_COUNTED]
    counts: dict[str, Counter[str]] = {}
    for start in range(0, len(counted), finder.BATCH):
        for field, values in _facet_values(plan, counted[start : start + finder.BATCH]).items():
            counts.setdefault(field, Counter()).update(filter(None, values))
    facets = {field: count.most_common(MOST_IN_A_FACET) for field, count in counts.items() if count}
    return Overview(len(counted), len(keys) == len(counted), facets, _histogram(counted))


def _facet_values(plan: Plan, keys: list[int]) -> dict[str, list[str]]:
    if plan.what == terms.EVENTS:
        events = finder.events_at(plan.tenant, keys).values()
        return {"kind": [event.kind for event in events], "actor": [event.actor for event in events]}
    calls = finder.calls_at(plan.tenant, keys, list(chain(*_CALL_FACETS.values()))).values()
    return {
        field: [value for call in calls for value in _values_of(call, columns)]
        for field, columns in _CALL_FACETS.items()
    }


def _values_of(call: finder.Item, columns: list[str]) -> Iterable[str]:
    if isinstance(first := call[columns[0]], str):
        return [first]
    return dict.fromkeys(name for column in columns for name in call[column])


def _histogram(keys: list[int]) -> list[Bar]:
    if not keys:
        return []
    seconds = [int(time_of(key).timestamp()) for key in keys]
    length = seconds[0] - seconds[-1]
    step = next(
        (step for step in _STEPS if length // step < MOST_BARS), (length // MOST_BARS // _DAY + 1) * _DAY
    )
    counts = Counter(second // step for second in seconds)
    starts = {
        slot: time_of(0) + timedelta(seconds=slot * step) for slot in range(min(counts), max(counts) + 1)
    }
    return [Bar(start, start + timedelta(seconds=step), counts[slot]) for slot, start in starts.items()]
