"""What `apply` asks of rules, budgets and toolsets, beyond their form."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from dispatch.catalog.expression_checks import Slot
from dispatch.catalog.in_force import Catalog, Tool
from dispatch.catalog.problems import Place, Problem, some, suggestion, warning
from dispatch.configuring.checks.tools import variables_of
from dispatch.policy.cel.expressions import ExpressionError, expression
from dispatch.policy.rules import matches
from dispatch.policy.terms import Budget, HoldTerms, Rule

NAME = re.compile(r"[^:\s](?:[^:\x00-\x1f]{0,98}[^:\s])?")
TEXT_TESTS = ("startsWith", "endsWith", "contains", "matches")


def policy_problems(catalog: Catalog, tools: list[Tool]) -> Iterator[Problem]:
    config = catalog.config
    sections: dict[str, Sequence[Rule | Budget]] = {"rules": config.rules, "budgets": config.budgets}
    for section, entries in sections.items():
        yield from _name_problems(section, entries)
        for index, entry in enumerate(entries):
            place: Place = (section, index)
            covered = [tool for tool in tools if matches(tool.name, entry.tools)]
            yield from _selector_problems(entry, catalog, place)
            yield from _hold_problems(entry, covered, place)
            yield from _expression_problems(entry, covered, place)
            yield from _misnamed_in_condition(entry, catalog, place)
            if isinstance(entry, Budget):
                yield from _budget_problems(entry, catalog, place)
    for kind, destinations in config.notifications:
        for name, destination in destinations.items():
            place = ("notifications", kind, name, "tools")
            yield from _unmatched(destination.tools or [], catalog, place, narrows=False)
    for name, patterns in config.toolsets.items():
        yield from _unmatched(patterns, catalog, ("toolsets", name), narrows=False)


def _name_problems(section: str, entries: Sequence[Rule | Budget]) -> Iterator[Problem]:
    seen = set()
    for index, entry in enumerate(entries):
        if not NAME.fullmatch(entry.name):
            message = "a name is 1 to 100 characters on one line, with no colon and no space at either end"
            yield Problem((section, index, "name"), message)
        elif entry.name in seen:
            yield Problem((section, index, "name"), f"two {section} are named {entry.name}")
        seen.add(entry.name)


def _selector_problems(entry: Rule | Budget, catalog: Catalog, place: Place) -> Iterator[Problem]:
    for key in ("tools", "agents", "roles"):
        if getattr(entry, key, None) == []:
            yield Problem(
                (*place, key), "an empty list matches nothing; leave the key out to match everything"
            )
    yield from _unmatched(entry.tools or [], catalog, (*place, "tools"), narrows=entry.then != "allow")


def _unmatched(patterns: list[str], catalog: Catalog, place: Place, *, narrows: bool) -> Iterator[Problem]:
    """A misspelt name is a fault where it would leave a tool unguarded, and a warning elsewhere."""
    for index, pattern in enumerate(patterns):
        if pattern not in catalog.tools and not any(matches(name, [pattern]) for name in catalog.tools):
            message = f"no tool matches {pattern}{suggestion(pattern, catalog.tools)}"
            yield Problem((*place, index), message, is_warning=not narrows)


def _misnamed_in_condition(entry: Rule | Budget, catalog: Catalog, place: Place) -> Iterator[Problem]:
    """`tool.name == "refnd"` leaves a tool as unguarded as `tools: [refnd]` does."""
    compiled = Slot(place, entry.when).compiled() if entry.when else None
    if compiled is None:
        return
    only_narrows = entry.then == "allow" and not compiled.syntax.negates
    for operation in compiled.syntax.operations:
        name = operation.literal
        compares = operation.path == ("tool", "name") and operation.operator in ("==", "!=", "in")
        if compares and isinstance(name, str) and name not in catalog.tools:
            message = f"no tool is named {name}{suggestion(name, catalog.tools)}"
            # A typo after != narrows a deny or hold rule's exception, and widens an allow rule.
            is_safe = only_narrows or (entry.then != "allow" and operation.operator == "!=")
            yield Problem((*place, "when"), message, is_warning=is_safe)
        elif operation.path == ("tool", "name") and operation.operator in TEXT_TESTS:
            test = f"tool.name.{operation.operator}({json.dumps(name, ensure_ascii=False)})"
            if not any(_settled(test, tool) for tool in catalog.tools.values()):
                yield Problem((*place, "when"), f"{test} is true of no tool", is_warning=only_narrows)


def _hold_problems(entry: Rule | Budget, covered: list[Tool], place: Place) -> Iterator[Problem]:
    if entry.then != "hold":
        for key in sorted(entry.model_fields_set & HoldTerms.model_fields.keys()):
            yield Problem((*place, key), f"it means nothing with then: {entry.then}; it needs then: hold")
        return
    for key, delay in (("remind", entry.remind), ("escalate", entry.escalate and entry.escalate.after)):
        if delay and delay >= entry.expires:
            yield Problem((*place, key), "it would come only after the approval has expired")
    if entry.grantable is None:
        return
    if isinstance(entry, Budget):
        yield Problem((*place, "grantable"), "only a rule's hold can be granted, never a budget's")
    elif entry.approvers != "principal" and entry.approvers.count > 1:
        yield Problem((*place, "grantable"), "one reviewer gives a grant, and this hold needs several")
    elif barred := [tool.name for tool in covered if tool.config.high_impact and _may_match(entry, tool)]:
        message = f"a high-impact tool is reviewed on every call, and this rule covers {some(barred)}"
        yield Problem((*place, "grantable"), message)


def _budget_problems(budget: Budget, catalog: Catalog, place: Place) -> Iterator[Problem]:
    if (budget.measure is None) == (budget.amount is None):
        yield Problem(place, "a budget has exactly one of measure and amount")
    if budget.currency and budget.amount is None:
        yield Problem((*place, "currency"), "only a budget with an amount has a currency")
    if budget.measure == "cost" and not catalog.config.prices:
        yield warning((*place, "measure"), "there are no prices, so a turn that reports usage is refused")
    if budget.window is None and budget.per != "run":
        yield warning(place, "it has no window, so what it has counted is never given back")


def _expression_problems(entry: Rule | Budget, covered: list[Tool], place: Place) -> Iterator[Problem]:
    for key, gives in (("when", bool), ("amount", int)):
        if (source := getattr(entry, key, None)) is None:
            continue
        slot = Slot((*place, key), source, gives)
        yield from slot.own_problems()
        tools_by_problem: dict[Problem, list[str]] = {}
        for tool in covered:
            if _settled(source, tool) is None and _may_match(entry, tool):
                for problem in dict.fromkeys(
                    slot.problems_with(tool.kind.input_schema(), variables_of(tool))
                ):
                    tools_by_problem.setdefault(problem, []).append(tool.name)
        for problem, names in tools_by_problem.items():
            # An expression that tells tools apart may never reach that part for these ones.
            unsure = len(names) < len(covered) and ("tool", "name") in expression(source).syntax.reads
            message = f"for {some(names)}, {problem.message}"
            yield replace(problem, message=message, is_warning=problem.is_warning or unsure)


def _may_match(entry: Rule | Budget, tool: Tool) -> bool:
    return entry.when is None or _settled(entry.when, tool) is not False


def _settled(source: str, tool: Tool) -> object:
    """The answer, if the tool alone decides it: CEL's `false && x` is false even when x is unknown."""
    facts = {"name": tool.name, "effect": tool.config.effect, "high_impact": tool.config.high_impact}
    with suppress(ExpressionError):
        return expression(source).evaluate({"tool": facts})
    return None
