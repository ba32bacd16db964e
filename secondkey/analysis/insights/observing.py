"""What the rules would have done to the calls that were only observed."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import pairwise
from typing import Any

from django.db.models import Count, F, QuerySet
from django.utils import timezone

from audit.models import CallRecord
from audit.search.records import key_at
from dispatch.models import CatalogVersion
from dispatch.policy.terms import Observation

DAY = timedelta(days=1)


@dataclass(frozen=True)
class Unenforced:
    rule: str
    then: str  # hold or deny
    calls: int
    a_day: float
    busiest_day: int  # by UTC


@dataclass(frozen=True)
class ObservedFigures:
    calls: int
    held: int  # these two would have been
    denied: int
    days: float  # of the period, on which `observe` was in force
    holds_a_day: float
    rules: list[Unenforced]


def observed_figures(records: QuerySet[CallRecord], tenant: str, since: datetime) -> ObservedFigures | None:
    """Part of a day counts as a whole one, so that a busy hour is not taken for a day's rate."""
    outcomes: Counter[str] = Counter()
    by_day: dict[tuple[str, str], Counter[int]] = defaultdict(Counter)
    day = F("key") / (key_at(since + DAY) - key_at(since))
    groups: Any = records.filter(observed__isnull=False).annotate(day=day).values_list("observed", "day")
    for observed, number, calls in groups.annotate(calls=Count("*")):
        outcomes[observed["outcome"]] += calls
        for name in observed["rules"]:
            by_day[name, observed["outcome"]][number] += calls
    if not outcomes:
        return None
    days = _time_observed(tenant, since) / DAY
    rules = [
        Unenforced(name, then, counts.total(), counts.total() / max(days, 1), max(counts.values()))
        for (name, then), counts in by_day.items()
    ]
    rules.sort(key=lambda each: (-each.calls, each.rule))
    held = outcomes["hold"]
    return ObservedFigures(outcomes.total(), held, outcomes["deny"], days, held / max(days, 1), rules)


def _time_observed(tenant: str, since: datetime) -> timedelta:
    versions = CatalogVersion.objects.filter(tenant_id=tenant).order_by("number")
    applied = [*versions.values_list("id", "applied_at"), (0, timezone.now())]
    total = timedelta()
    for (id, start), (_, end) in pairwise(applied):
        # Only this key is read: building each of a period's catalogs would take far longer.
        if end > since and (written := json.loads(versions.get(id=id).bundle)["config"].get("observe")):
            total += max(min(end, Observation.model_validate(written).until) - max(start, since), timedelta())
    return total
