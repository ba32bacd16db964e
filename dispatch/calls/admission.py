"""What is wrong with a call under any policy. The judge is given these, and says which the caller is told."""

from dispatch.calls import failures
from dispatch.catalog.in_force import Tool
from dispatch.policy import endings
from dispatch.policy.endings import Ending
from dispatch.policy.facts import Facts, Json
from dispatch.values.redaction import Redactor, has_marker

MAX_ERRORS_TOLD = 10


def misfit(tool: Tool, arguments: Json, aliases: dict[str, str] | None = None) -> Ending | None:
    if errors := "; ".join(tool.input.errors(arguments, aliases)[:MAX_ERRORS_TOLD]):
        return endings.invalid("invalid_arguments", Redactor().text(errors))
    # A hook's agent gets no result from the gateway, so a marker is only text in its files.
    if tool.config.effect == "write" and not tool.is_hook and has_marker(arguments):
        message = "An argument holds a redaction marker, which would overwrite the real value."
        return endings.invalid("invalid_arguments", message)
    return None


def unusable(tool: Tool, facts: Facts) -> Ending | None:
    """Arguments that fit the schema, and that the tool still cannot use."""
    failure = tool.kind.check(facts.variables)
    return failures.before_running(failure) if failure else None
