"""Why a call was denied, for the log. The model is often told less, so that it cannot probe."""

from collections.abc import Iterator
from typing import Any

from dispatch import events
from dispatch.calls import loading
from dispatch.calls.evidence import logged_arguments, redactor_for
from dispatch.calls.job import Job
from dispatch.catalog.in_force import Tool, catalog_by_id
from dispatch.models import Call
from dispatch.policy import wording
from dispatch.policy.budgets import unscaled
from dispatch.policy.cel.expressions import expression
from dispatch.policy.endings import Ending, Grounds, Status
from dispatch.policy.rules import Decision
from dispatch.values.paths import shorten, spell
from dispatch.values.redaction import Redactor
from dispatch.values.strict import canonical, sanitize

MOST_CHECKS, LONGEST_VALUE = 10, 300
REASONS = {
    "authorize": "The tool's authorize check did not pass.",
    "rule": "Denied by {}.",
    "rule_error": "An error in {} left it unjudged, which denies it.",
    "no_rule": "No allow rule matched.",
    "nobody_to_ask": "The person that it is for must confirm it under {}, and it names nobody.",
    "budget_error": "The budget {} could not count it.",
}

Check = tuple[str, str | None, str]  # a name, its expression and its error


def of_call(call: Call, ending: Ending) -> events.Details:
    """For a call with no job, and so no values."""
    tool = None if call.effect else catalog_by_id(call.catalog_id).find(call.tool)
    if tool and ending.status in (Status.INVALID, Status.DENIED):
        return {"denial": _of_hidden(call, tool)}
    return {"denial": _denial(_reason(call, ending))} if ending.status == Status.DENIED else {}


def of_job(job: Job, ending: Ending | None, decision: Decision | None) -> events.Details:
    if ending == wording.UNKNOWN_TOOL:
        return {"denial": _of_hidden(job.call, job.tool)}
    if ending is None or ending.error_class != "policy":
        return {}
    if ending.code == wording.NOT_FOUND_OR_FORBIDDEN.code and job.call.status == Status.RUNNING:
        checks = _with_values(job, [("authorize_result", job.tool.config.authorize_result, "")])
        return {"denial": _denial("The read ran, and its result did not pass authorize_result.", (), checks)}
    if ending.status != Status.DENIED:
        return {}
    if grounds := ending.grounds:
        # The allow rules that did not match are shown, but `rule:` must not find the call by them.
        names = () if grounds.cause == "no_rule" else grounds.names
        checks = _with_values(job, list(_checks(job.tool, grounds, decision)))
        return {"denial": _denial(_in_words(job.tool, grounds), names, checks)}
    return {"denial": _denial(_reason(job.call, ending))}


def _denial(reason: str, rules: tuple[str, ...] = (), checks: list[Any] | None = None) -> events.Denial:
    return {"reason": reason, "rules": list(rules), "checks": checks or []}


def _of_hidden(call: Call, tool: Tool) -> events.Denial:
    """To the model, a tool that it can never use does not exist."""
    agent, now = call.facts["agent"], call.facts["now"]
    rules = [rule for rule in tool.policy.for_agent(agent) if not rule.shadow]
    names = tuple(rule.name for rule in rules if rule.then == "deny" and rule.when is None)
    if names and not tool.policy.observes(agent, now):
        return _denial(f"This agent is always denied this tool, by {_rules(names)}.", names)
    if not tool.policy.could_allow(agent, now):
        roles = ", ".join(agent["roles"]) or "none"
        return _denial(f"No allow rule covers this tool for this agent. Its roles: {roles}.")
    if not tool.policy.is_in(call.run.toolset):
        return _denial(f"The tool is not in the run's toolset, {call.run.toolset}.")
    return _denial("The tool is not in the toolset that the request named.")


def _reason(call: Call, ending: Ending) -> str:
    if ending == wording.NOT_FOUND_OR_FORBIDDEN:
        return "The inspection found no such resource, or was not let see it."
    freeze = ending.code == "frozen" and loading.freeze_on(
        call.tenant_id, call.agent.name, call.tool, call.effect
    )
    if not freeze:
        return ending.message
    what = f"the {freeze.scope} {freeze.target}" if freeze.target else "all writes"
    why = f": {Redactor().text(freeze.reason)}" if freeze.reason else "."
    return f"{freeze.set_by.removeprefix('user:')} froze {what}{why}"


def _rules(names: tuple[str, ...]) -> str:
    return f"the rule{'s' * (len(names) > 1)} {', '.join(names)}"


def _in_words(tool: Tool, grounds: Grounds) -> str:
    if grounds.cause != "budget":
        names = grounds.names[0] if grounds.cause == "budget_error" else _rules(grounds.names)
        return REASONS[grounds.cause].format(names)
    budget = next(each for each in tool.budgets if each.name in grounds.names)
    used, asked = (unscaled(budget.measure or "amount", each) for each in (grounds.used, grounds.asked))
    more = f", and this call needs {asked:,.15g}" if asked else ""
    nobody = " It would ask the person that the call is for, and it names nobody." * (budget.then == "hold")
    limit = f"{budget.limit:,.15g} for each {budget.per}"
    return f"The budget {budget.name} allows {limit}. {used:,.15g} is used or reserved{more}.{nobody}"


def _checks(tool: Tool, grounds: Grounds, decision: Decision | None) -> Iterator[Check]:
    if grounds.cause == "authorize":
        yield "authorize", tool.config.authorize, grounds.error
    elif grounds.cause in ("budget", "budget_error"):
        budget = next(each for each in tool.budgets if each.name in grounds.names)
        yield "when", budget.when, grounds.error * (budget.amount is None)
        yield "amount", budget.amount, grounds.error
    else:
        errors = {outcome.name: outcome.error for outcome in (decision.rules if decision else ())}
        yield from (
            (each.name, each.when, errors.get(each.name, ""))
            for each in tool.rules
            if each.name in grounds.names
        )


def _with_values(job: Job, checks: list[Check]) -> list[dict[str, Any]]:
    sources = [(name, source, error) for name, source, error in checks if source][:MOST_CHECKS]
    read = {name for _, source, _ in sources for name in expression(source).names}
    # Each is redacted whole, as the rest of the event is: a field may be hidden by what stands around it.
    redactor = redactor_for(job)
    logged = {
        name: logged_arguments(job.tool, job.facts, job.secrets)
        if name == "args"
        else redactor.value(sanitize(value))
        for name, value in job.facts.variables.items()
        if name in read
    }
    return [
        {
            "name": name,
            "expression": source,
            "error": error,
            # A withheld result is not kept, even here.
            "reads": [
                _read(logged, path) for path in sorted(expression(source).syntax.reads) if path[0] != "result"
            ],
        }
        for name, source, error in sources
    ]


def _read(value: Any, path: tuple[str, ...]) -> dict[str, Any]:
    for step in path:
        if not isinstance(value, dict):
            break  # what holds it is redacted, or is a list
        if step not in value:
            return {"path": spell(path)}
        value = value[step]
    # As JSON, so that 17 and "17" can be told apart.
    return {"path": spell(path), "json": shorten(canonical(value), LONGEST_VALUE)}
