"""The figures of the insights page, from one pass over the audit's call records."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet

from audit.models import CallRecord
from dispatch.catalog import current_catalog
from secondkey.insights.rules import HoldFigures, ShadowFigures, hold_figures, shadow_figures
from secondkey.insights.runs import OUTCOMES, AgentFigures, agent_figures, runs_since
from secondkey.insights.spread import Spread

MOST_CALLS = 50_000
MOST_TOOLS = 50
CLASSES = {
    "model": "An unknown tool, or bad arguments",
    "policy": "Denied, rejected or expired",
    "tool": "The tool or its service failed",
    "sandbox": "A limit was hit, or there was none",
    "gateway": "A fault in Secondkey itself",
}
# A sandbox that its run has kept is as ready as one that was started ahead.
STARTS = {"": "remote", "warm": "warm", "kept": "warm", "cold": "cold"}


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
    is_cut: bool  # there were too many calls, so `since` is later than was asked
    calls: int
    statuses: dict[str, int]
    runs: dict[str, int]  # by outcome
    errors: list[ErrorFigures]
    latency: Latency  # over all tools
    tools: list[Latency]  # the busiest
    agents: list[AgentFigures]
    holds: list[HoldFigures]
    shadows: list[ShadowFigures]


@dataclass
class Tally:
    statuses: Counter[str] = field(default_factory=Counter)
    codes: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    runs_with: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    times: defaultdict[str, defaultdict[str, list[float]]] = field(
        default_factory=lambda: defaultdict(lambda: defaultdict(list))
    )

    def add(self, records: QuerySet[CallRecord]) -> None:
        columns = ("status", "error_class", "error_code", "run_id", "tool", "start", "run_ms")
        rows: Any = records.values_list(*columns, "queue_ms", "start_ms", "inspect_ms")
        for status, error_class, code, run_id, tool, start, run_ms, *before in rows:
            self.statuses[status] += 1
            if error_class:
                self.codes[error_class][code] += 1
                self.runs_with[error_class].add(run_id)
            if run_ms is not None:
                self.times[tool][STARTS[start]].append(sum(filter(None, before), run_ms))


def report_on(tenant: str, since: datetime) -> Report:
    records = CallRecord.objects.filter(tenant=tenant, at__gte=since)
    cut = records.order_by("-at").values_list("at", flat=True)[MOST_CALLS : MOST_CALLS + 1].first()
    if cut:
        since, records = cut, CallRecord.objects.filter(tenant=tenant, at__gt=cut)
    tally, runs, catalog = Tally(), runs_since(tenant, since, MOST_CALLS), current_catalog(tenant)
    tally.add(records)
    outcomes = {run.id: run.outcome for run in runs}
    tools = sorted(
        (_latency(name, [times]) for name, times in tally.times.items()), key=lambda each: -each.calls
    )
    return Report(
        since=since,
        is_cut=cut is not None,
        calls=tally.statuses.total(),
        statuses=dict(tally.statuses.most_common()),
        runs=_by_outcome(set(outcomes), outcomes),
        errors=_errors(tally, outcomes),
        latency=_latency("", list(tally.times.values())),
        tools=tools[:MOST_TOOLS],
        agents=agent_figures(runs),
        holds=hold_figures(records.filter(~Q(holds=[])), catalog),
        shadows=shadow_figures(records.filter(shadow__isnull=False), catalog),
    )


def _errors(tally: Tally, outcomes: dict[str, str]) -> list[ErrorFigures]:
    untroubled = set(outcomes).difference(*tally.runs_with.values())
    figures = [
        ErrorFigures(
            name,
            meaning,
            tally.codes[name].total(),
            tally.codes[name].most_common(3),
            _by_outcome(tally.runs_with[name], outcomes),
        )
        for name, meaning in CLASSES.items()
    ]
    clean = tally.statuses["succeeded"]
    return [*figures, ErrorFigures("none", "For comparison", clean, [], _by_outcome(untroubled, outcomes))]


def _by_outcome(run_ids: set[str], outcomes: dict[str, str]) -> dict[str, int]:
    counts = Counter(outcomes[run_id] for run_id in run_ids if run_id in outcomes)
    return {outcome: counts[outcome] for outcome in OUTCOMES}


def _latency(tool: str, times: list[defaultdict[str, list[float]]]) -> Latency:
    merged = {start: [each for by_start in times for each in by_start[start]] for start in STARTS.values()}
    spreads = {start: Spread.of(values) for start, values in merged.items()}
    return Latency(tool, sum(map(len, merged.values())), **spreads)
