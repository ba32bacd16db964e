"""The checks that need no look at the resource. They run at intake, and again if the catalog changes."""

from typing import Any

from dispatch import endings, policy
from dispatch.catalog import Catalog, Tool
from dispatch.endings import Ending
from dispatch.values.redaction import Redactor, has_marker
from dispatch.work import Work

MAX_ERRORS_TOLD = 10


def usable_tool(catalog: Catalog, name: str, agent: dict[str, Any], *toolsets: str) -> Tool | None:
    """A tool that this agent can never use is, to it, a tool that does not exist."""
    tool = catalog.find(name)
    if (
        tool
        and policy.could_allow(tool, agent)
        and all(catalog.in_toolset(tool.name, each) for each in toolsets)
    ):
        return tool
    return None


def misfit(tool: Tool, arguments: dict[str, Any]) -> Ending | None:
    errors = "; ".join(tool.input.errors(arguments)[:MAX_ERRORS_TOLD])
    return endings.invalid("invalid_arguments", Redactor().text(errors)) if errors else None


def refusal(work: Work, *, validated: bool = False) -> Ending | None:
    tool, variables = work.tool, work.variables
    if not validated and (ending := misfit(tool, variables["args"])):
        return ending
    if work.call.is_write and has_marker(variables["args"]):
        message = "An argument holds a redaction marker, which would overwrite the real value."
        return endings.invalid("invalid_arguments", message)
    decision = policy.decide(tool, variables, inspected=not tool.kind.inspects)
    if decision.denial or not tool.kind.inspects:  # otherwise it is provisional
        work.decision = decision
    if decision.denial:
        return decision.denial
    failure = tool.kind.check(variables)
    return endings.before_running(failure) if failure else None
