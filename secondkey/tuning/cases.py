"""`secondkey policy test`: calls written out by hand, and what policy should say of each."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from dispatch.catalog import Catalog
from dispatch.config.problems import Place, Problem
from dispatch.config.units import Section
from dispatch.models import Call
from dispatch.policy import HIGH_IMPACT
from dispatch.values.strict import StrictError, canonical, read_arguments
from secondkey.tuning.files import read_cases, refuse_any, repeated_names, unknown
from secondkey.tuning.verdicts import Verdict, judge


class AgentFacts(Section):
    name: str = "agent"
    roles: list[str] = []


class PrincipalFacts(Section):
    id: str
    attributes: dict[str, Any] = {}
    locale: str = ""


class RunFacts(Section):
    name: str = "run"
    labels: list[str] = []
    calls: int = Field(1, ge=1)


class Given(Section):
    """What a case may set, or take from `defaults`."""

    tool: str = ""
    args: dict[str, Any] = {}
    agent: AgentFacts = AgentFacts()
    principal: PrincipalFacts | str = ""
    run: RunFacts = RunFacts()
    resource: Any = None
    version: str = ""
    now: str = ""


class Case(Given):
    name: str
    expect: Literal["allow", "hold", "deny", "invalid"]
    holds: list[str] | None = None  # exactly these
    by: list[str] = []  # these rules match, and perhaps others


class CaseFile(Section):
    config: str = "secondkey.yaml"
    defaults: Given = Given()
    cases: list[Case] = Field(min_length=1)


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
        verdict = judge(catalog, catalog.tools[case.tool], _call(case))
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
    if case.tool:
        yield from unknown("tool", case.tool, catalog.tools, (*place, "tool"))
    else:
        yield Problem(place, "it needs a tool, here or under defaults")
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


def _moment(text: str) -> datetime:
    moment = datetime.fromisoformat(text) if text else datetime.now(UTC)
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _call(case: Case) -> Call:
    principal = PrincipalFacts(id=case.principal) if isinstance(case.principal, str) else case.principal
    return Call(
        arguments=canonical(read_arguments(case.args)),
        principal=principal.model_dump() if principal.id else None,
        facts={
            "agent": case.agent.model_dump(),
            "run": case.run.model_dump(),
            "now": _moment(case.now).isoformat(),
        },
        inspection=None if case.resource is None else {"resource": case.resource, "version": case.version},
    )


def _difference(case: Case, verdict: Verdict) -> str:
    if verdict.outcome == "undecided":
        return "the decision reads the resource, and the case gives none; add resource: {...}"
    if verdict.outcome != case.expect:
        return f"expected {case.expect}, got {verdict.outcome}: {verdict.cause}"
    if case.holds is not None and set(case.holds) != set(verdict.holds):
        return f"expected the holds [{', '.join(case.holds)}], got [{', '.join(verdict.holds)}]"
    if missing := [name for name in case.by if name not in verdict.matched]:
        return f"it is {verdict.outcome} as expected, but not by {', '.join(missing)}: {verdict.cause}"
    return ""
