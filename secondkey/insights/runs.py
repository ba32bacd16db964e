"""How runs ended, as their agents reported it, and what a successful one takes."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from dispatch.meters import unscaled
from dispatch.models import Run, first_id_at

UNREPORTED = "unreported"
OUTCOMES = ("success", "failure", "abandoned", UNREPORTED)


class RunRow(NamedTuple):
    id: str
    agent: str
    outcome: str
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


def runs_since(tenant: str, since: datetime, most: int) -> list[RunRow]:
    runs = Run.objects.filter(tenant_id=tenant, id__gte=first_id_at("run", since)).order_by("-id")
    rows = runs.values_list("id", "agent__name", "outcome", "calls", "tokens", "cost")[:most]
    return [RunRow(id, agent, outcome or UNREPORTED, *used) for id, agent, outcome, *used in rows]


def agent_figures(runs: list[RunRow]) -> list[AgentFigures]:
    by_agent = defaultdict(list)
    for run in runs:
        by_agent[run.agent].append(run)
    return sorted((_figures(*each) for each in by_agent.items()), key=lambda each: (-each.runs, each.agent))


def _figures(agent: str, runs: list[RunRow]) -> AgentFigures:
    reported = [run for run in runs if run.outcome != UNREPORTED]
    won = [run for run in runs if run.outcome == "success"]
    return AgentFigures(
        agent, len(runs), len(reported), len(won), _shared(won, len(won)), _shared(reported, len(won))
    )


def _shared(runs: list[RunRow], among: int) -> Usage | None:
    if not among:
        return None
    return Usage(
        *(
            unscaled(name, sum(getattr(run, name) for run in runs)) / among
            for name in ("calls", "tokens", "cost")
        )
    )
