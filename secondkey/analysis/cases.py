"""`secondkey policy test`: calls written out by hand, and what policy should say of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from accounts.models import Role, User
from dispatch.catalog.in_force import Catalog, Tool
from dispatch.catalog.problems import Place, Problem, suggestion
from dispatch.policy import budgets
from dispatch.policy.budgets import scaled
from dispatch.policy.facts import Facts, Timestamp
from dispatch.policy.holds import HIGH_IMPACT
from dispatch.policy.state import Standing, State
from dispatch.policy.terms import Approvers, Budget
from dispatch.values.strict import StrictError, read_arguments
from dispatch.values.units import Section
from dispatch.vouching.ledger import SupposedLedger
from secondkey.analysis.files import read_cases, refuse_any, repeated_names, unknown
from secondkey.analysis.verdicts import Verdict, verdict_on


class AgentFacts(Section):
    name: str = "agent"
    """The agent's name."""
    roles: list[str] = []
    """Its roles."""


class PrincipalFacts(Section):
    id: str
    """The principal's id."""
    attributes: dict[str, Any] = {}
    """What rules read as `principal.attributes`."""
    locale: str = ""
    """What rules read as `principal.locale`."""


class RunFacts(Section):
    name: str = "run"
    """The run's name."""
    labels: list[str] = []
    """The labels that it carries."""
    calls: int = Field(1, ge=1)
    """Its number of calls, with this one."""
    toolset: str = ""
    """The toolset that it is held to."""
    task: str = ""
    """What the user asked for."""
    vouched: list[str] = []
    """The values that its results have vouched for."""
    grants: list[str] = []
    """The rules that a reviewer has let this tool pass."""


class Given(Section):
    """What a case may set, or take from `defaults`."""

    tool: str = ""
    """The tool that is called. Each case needs one, here or under `defaults`."""
    args: dict[str, Any] = {}
    """Its arguments. They are repaired and validated as a real call's are."""
    agent: AgentFacts = AgentFacts()
    principal: PrincipalFacts | str = ""
    """An id, or the three keys below. If it is left out, the call names no principal."""
    run: RunFacts = RunFacts()
    resource: Any = None
    """What the inspection would find. A case whose decision reads the resource or its version fails without
    it."""
    version: str = ""
    """The version that the inspection would find."""
    now: str = ""
    """The time, such as `2026-10-31T03:00:00Z`. The default is the present."""
    frozen: bool = False
    """`true` if an operator has frozen such calls."""
    used: dict[str, Annotated[float, Field(ge=0)]] = {}
    """What each budget had counted before the call, as in `{refunds-per-day: 490000}`. The default is zero.
    For a budget that counts all of a run's calls, it follows from `run.calls`."""


class Case(Given):
    name: str
    """A name that no other case has."""
    expect: Literal["allow", "hold", "deny", "invalid"]
    """The decision. A tool that the agent is never offered counts as `deny`."""
    holds: list[str] | None = None
    """Exactly these holds. A high-impact tool's own is `tool:high_impact`, and a budget's is
    `budget:NAME`."""
    by: list[str] = []
    """Rules that must match, or `budget:NAME` for a budget that must be exceeded, so that a case cannot pass
    for the wrong reason. Other rules may match too."""


class CaseFile(Section):
    config: str = "secondkey.yaml"
    """The configuration to test, relative to this file. `--config` overrides it."""
    defaults: Given = Given()
    """Keys for every case: any but `name`, `expect`, `holds` and `by`. A case's own key replaces the default
    whole."""
    cases: list[Case] = Field(min_length=1)
    """The calls to judge."""


@dataclass(frozen=True)
class Outcome:
    case: Case
    verdict: Verdict
    failure: str  # with the file and line; empty if it passed


class Suite:
    def __init__(self, path: Path) -> None:
        file, self._document = read_cases(path, CaseFile)
        self.config_path = path.parent / file.config
        self._cases = [_with_defaults(case, file.defaults) for case in file.cases]

    def run(self, catalog: Catalog) -> list[Outcome]:
        """Raises BadFile if any case is itself at fault."""
        placed = [(("cases", index), case) for index, case in enumerate(self._cases)]
        problems = [problem for place, case in placed for problem in _problems(case, catalog, place)]
        refuse_any(self._document, [*problems, *repeated_names([case.name for case in self._cases])])
        return [self._try(case, catalog, place) for place, case in placed]

    def _try(self, case: Case, catalog: Catalog, place: Place) -> Outcome:
        tool = catalog.tools[case.tool]
        ledger = SupposedLedger(case.run.vouched)
        verdict = verdict_on(tool, _facts(case, tool), partial(_has_room, case), _state(case, tool), ledger)
        if difference := _difference(case, verdict):
            return Outcome(case, verdict, self._document.describe([Problem(place, difference)])[0])
        return Outcome(case, verdict, "")


def rules_never_matched(catalog: Catalog, outcomes: list[Outcome]) -> list[str]:
    matched = {name for each in outcomes for name in each.verdict.matched}
    return [rule.name for rule in catalog.config.rules if rule.name not in matched]


def _with_defaults(case: Case, defaults: Given) -> Case:
    inherited = defaults.model_fields_set - case.model_fields_set
    return case.model_copy(update={name: getattr(defaults, name) for name in inherited})


def _problems(case: Case, catalog: Catalog, place: Place) -> Iterator[Problem]:
    rules = [rule.name for rule in catalog.config.rules]
    rules += [budgets.hold_of(budget).name for budget in catalog.config.budgets]
    for name in case.used:
        yield from unknown("budget", name, (each.name for each in catalog.config.budgets), (*place, "used"))
    given = {label for tool in catalog.config.tools.values() for label in tool.labels}
    for label in set(case.run.labels) - given:
        yield Problem((*place, "run"), f"no tool gives the label {label}{suggestion(label, given)}")
    if case.tool:
        yield from unknown("tool", case.tool, catalog.tools, (*place, "tool"))
    else:
        yield Problem(place, "it needs a tool, here or under defaults")
    for name in case.run.grants:
        yield from unknown("rule", name, rules, (*place, "run"))
    if case.run.toolset:
        yield from unknown("toolset", case.run.toolset, catalog.config.toolsets, (*place, "run"))
    for name in case.by:
        yield from unknown("rule", name, rules, (*place, "by"))
    for name in case.holds or ():
        yield from unknown("rule", name, [*rules, HIGH_IMPACT.name], (*place, "holds"))
    if case.holds and case.expect != "hold":
        yield Problem((*place, "holds"), "it needs expect: hold")
    try:
        read_arguments(case.args)
    except StrictError as error:
        yield Problem((*place, "args"), str(error))
    try:
        _moment(case.now)
    except ValueError:
        yield Problem((*place, "now"), "write it like 2026-10-31T14:00:00Z")


def _has_room(case: Case, budget: Budget, amount: int) -> bool:
    counts_every_call = (budget.per, budget.measure, budget.tools, budget.when) == (
        "run",
        "calls",
        None,
        None,
    )
    used = case.used.get(budget.name, case.run.calls - 1 if counts_every_call and not budget.window else 0)
    return budgets.has_room(budget, amount, used=scaled(budget.measure or "amount", used))


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text) if text else datetime.now(UTC)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _facts(case: Case, tool: Tool) -> Facts:
    who = PrincipalFacts(id=case.principal) if isinstance(case.principal, str) else case.principal
    is_inspected = case.resource is not None and tool.kind.inspects
    return Facts(
        args=read_arguments(case.args),
        tool=tool.facts,
        agent={"name": case.agent.name, "roles": case.agent.roles},
        run={
            "name": case.run.name,
            "labels": case.run.labels,
            "calls": case.run.calls,
            "task": case.run.task,
        },
        now=Timestamp(_moment(case.now).isoformat()),
        principal={"id": who.id, "attributes": who.attributes, "locale": who.locale} if who.id else None,
        resource=case.resource,
        version=case.version if is_inspected else None,
    )


def _state(case: Case, tool: Tool) -> State:
    """A grant is taken to come from a reviewer who could give it."""
    groups = [rule.approvers.group for rule in tool.rules if isinstance(rule.approvers, Approvers)]
    reviewer = User(name="reviewer", roles=[Role.REVIEWER], groups=groups, principal_ids=[])
    grants = [(rule, reviewer) for rule in case.run.grants]
    return State(standing=Standing(is_frozen=case.frozen), toolset=case.run.toolset, grants=grants)


def _difference(case: Case, verdict: Verdict) -> str:
    if verdict.outcome == "undecided":
        return "the decision reads the resource, and the case gives none; add resource: {...}"
    if verdict.outcome != case.expect:
        advice = "; to test the rules themselves, pass --enforce" * bool(verdict.decision.observed)
        return f"expected {case.expect}, got {verdict.outcome}: {verdict.cause}{advice}"
    if case.holds is not None and set(case.holds) != set(verdict.holds):
        return f"expected the holds [{', '.join(case.holds)}], got [{', '.join(verdict.holds)}]"
    if missing := [name for name in case.by if name not in verdict.matched]:
        return f"it is {verdict.outcome} as expected, but not by {', '.join(missing)}: {verdict.cause}"
    return ""
