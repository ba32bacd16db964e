"""How runs ended, as their agents reported it, and what a successful one takes."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, FloatField, QuerySet, Sum
from django.db.models.functions import Cast

from dispatch.models import Run, first_id_at
from dispatch.policy.budgets import unscaled

UNREPORTED = "unreported"
OUTCOMES = ("success", "failure", "abandoned", UNREPORTED)
_MEASURES = ("calls", "tokens", "cost")


class RunGroup(NamedTuple):
    """One agent's runs with one outcome, added up."""

    agent: str
    outcome: str
    runs: int
    calls: int
    tokens: int
    cost: int


@dataclass(frozen=True)
class Usage:
    calls: float
    tokens: float
    cost: float


@dataclass(frozen=True)
class AgentFigures:
    agent: str
    runs: int
    reported: int  # those with an outcome
    successes: int
    in_a_success: Usage | None  # the mean of the successful runs
    for_a_success: Usage | None  # what all reported runs used, for each success


def runs_since(tenant: str, since: datetime) -> QuerySet[Run]:
    return Run.objects.filter(tenant_id=tenant, id__gte=first_id_at("run", since))


def groups_of(runs: QuerySet[Run]) -> list[RunGroup]:
    # As floats, because agents report usage, and a sum of whole numbers could overflow.
    used = {f"all_{name}": Sum(Cast(name, FloatField())) for name in _MEASURES}
    rows = runs.values_list("agent__name", "outcome").annotate(runs=Count("*"), **used)
    return [RunGroup(agent, outcome or UNREPORTED, *map(int, sums)) for agent, outcome, *sums in rows]


def agent_figures(groups: list[RunGroup]) -> list[AgentFigures]:
    by_agent = defaultdict(list)
    for group in groups:
        by_agent[group.agent].append(group)
    return sorted((_figures(*each) for each in by_agent.items()), key=lambda each: (-each.runs, each.agent))


def _figures(agent: str, groups: list[RunGroup]) -> AgentFigures:
    reported = [group for group in groups if group.outcome != UNREPORTED]
    won = [group for group in groups if group.outcome == "success"]
    wins = _runs(won)
    return AgentFigures(
        agent, _runs(groups), _runs(reported), wins, _shared(won, wins), _shared(reported, wins)
    )


def _runs(groups: list[RunGroup]) -> int:
    return sum(group.runs for group in groups)


def _shared(groups: list[RunGroup], among: int) -> Usage | None:
    if not among:
        return None
    return Usage(*(unscaled(name, sum(getattr(each, name) for each in groups)) / among for name in _MEASURES))
