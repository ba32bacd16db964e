"""The figures of the insights page, over every call of a period. The database adds them up."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, F, Max, OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce

from audit.models import CallRecord
from audit.search.records import decrypted
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Run
from secondkey.analysis.insights.observing import ObservedFigures, observed_figures
from secondkey.analysis.insights.rules import HoldFigures, ShadowFigures, hold_figures, shadow_figures
from secondkey.analysis.insights.runs import (
    OUTCOMES,
    UNREPORTED,
    AgentFigures,
    agent_figures,
    groups_of,
    runs_since,
)
from secondkey.analysis.insights.spread import Spread, band_of

MOST_TOOLS = 50
CLASSES = {
    "model": "An unknown tool, or bad arguments",
    "policy": "Denied, rejected or expired",
    "tool": "The tool or its service failed",
    "sandbox": "A limit was hit, or there was none",
    "gateway": "A fault in Secondkey itself",
}
# A sandbox that its run has kept is as ready as one that was started ahead.
STARTS = {"": "remote", "warm": "warm", "kept": "warm", "cold": "cold", "restored": "cold"}


@dataclass(frozen=True)
class ErrorFigures:
    name: str  # a class, or `none` for the runs that met no error
    meaning: str
    calls: int
    codes: list[tuple[str, int]]  # the commonest
    runs: dict[str, int]  # that met one, by outcome


@dataclass(frozen=True)
class Latency:
    """Of calls that ran, without any wait for votes."""

    tool: str
    calls: int
    remote: Spread | None  # with no sandbox
    warm: Spread | None
    cold: Spread | None


@dataclass(frozen=True)
class Report:
    since: datetime
    calls: int
    statuses: dict[str, int]
    runs: dict[str, int]  # by outcome
    errors: list[ErrorFigures]
    latency: Latency  # over all tools
    tools: list[Latency]  # the busiest
    agents: list[AgentFigures]
    holds: list[HoldFigures]
    shadows: list[ShadowFigures]
    observed: ObservedFigures | None


Times = defaultdict[str, Counter[float]]  # by how the sandbox came


def report_on(tenant: str, since: datetime) -> Report:
    records, runs = CallRecord.objects.filter(tenant=tenant, at__gte=since), runs_since(tenant, since)
    catalog, groups = current_catalog(tenant), groups_of(runs)
    outcomes = {name: sum(group.runs for group in groups if group.outcome == name) for name in OUTCOMES}
    statuses, overall, by_tool = _tally(records)
    tools = sorted((_latency(*each) for each in by_tool.items()), key=lambda each: (-each.calls, each.tool))
    return Report(
        since=since,
        calls=statuses.total(),
        statuses=dict(statuses.most_common()),
        runs=outcomes,
        errors=_errors(records, runs, outcomes, statuses["succeeded"]),
        latency=_latency("", overall),
        tools=tools[:MOST_TOOLS],
        agents=agent_figures(groups),
        holds=hold_figures(records.exclude(holds=[]), catalog),
        shadows=shadow_figures(records.filter(shadow__isnull=False), catalog),
        observed=observed_figures(records, tenant, since),
    )


def _errors(
    records: QuerySet[CallRecord], runs: QuerySet[Run], outcomes: dict[str, int], succeeded: int
) -> list[ErrorFigures]:
    """A code is encrypted, so these calls are read one by one. In order of run, none has to be kept."""
    codes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    met: Counter[tuple[str, str]] = Counter()  # runs, by class and outcome; the blank class is any
    its_outcome = Subquery(runs.filter(id=OuterRef("run_id")).values("outcome"))
    failed: Any = records.exclude(error_class="").order_by("run_id")
    last_run: dict[str, str] = {}
    for name, brief, run, outcome in failed.values_list(
        "error_class", "brief", "run_id", its_outcome
    ).iterator():
        codes[name][decrypted("brief", brief)["error_code"]] += 1
        for each in (name, ""):
            if outcome is not None and last_run.get(each) != run:
                last_run[each] = run
                met[each, outcome or UNREPORTED] += 1
    figures = [
        ErrorFigures(
            name,
            meaning,
            codes[name].total(),
            codes[name].most_common(3),
            {outcome: met[name, outcome] for outcome in OUTCOMES},
        )
        for name, meaning in CLASSES.items()
    ]
    untroubled = {outcome: max(count - met["", outcome], 0) for outcome, count in outcomes.items()}
    return [*figures, ErrorFigures("none", "For comparison", succeeded, [], untroubled)]


def _tally(records: QuerySet[CallRecord]) -> tuple[Counter[str], Times, dict[str, Times]]:
    """Statuses, and times in all and by tool. They share the one query that reads every call."""
    took = sum((Coalesce(name, 0.0) for name in ("queue_ms", "start_ms", "inspect_ms")), F("run_ms"))
    groups: Any = records.annotate(band=band_of(took)).values_list("status", "tool", "start", "band")
    groups = groups.annotate(longest=Max(took), calls=Count("*"), ran=Count("run_ms"))
    statuses: Counter[str] = Counter()
    overall: Times = defaultdict(Counter)
    by_tool: dict[str, Times] = defaultdict(lambda: defaultdict(Counter))
    for status, tool, start, _, longest, calls, ran in groups.iterator():
        statuses[status] += calls
        for times in (overall, by_tool[tool]) if ran else ():
            times[STARTS[start]][longest] += ran
    return statuses, overall, by_tool


def _latency(tool: str, times: Times) -> Latency:
    spreads = {start: Spread.of(times[start]) for start in STARTS.values()}
    return Latency(tool, sum(counts.total() for counts in times.values()), **spreads)
