"""`failed_when`: the operator's word for which of a tool's answers mean "refused, with no effect"."""

from typing import Any

from dispatch.catalog.kind import Failure, Kind, Outcome, Success
from dispatch.kinds.http.answers import without_internals
from dispatch.policy.cel.expressions import ExpressionError, expression
from dispatch.values.strict import compact, sanitize


def judged(outcome: Outcome, kind: Kind, variables: dict[str, Any]) -> Outcome:
    """A success may turn out to be a refusal, and so may a failure that left a write in doubt."""
    source = kind.tool.failed_when
    answer = outcome.answer if isinstance(outcome, Failure) else outcome
    if source is None or not isinstance(answer, Success):
        return outcome
    test = expression(source)
    if isinstance(outcome, Failure) and answer.response and "response" not in test.names:
        return outcome  # `!result.ok` is written for a 200. The same body under a 500 proves nothing.
    is_whole = not (answer.unusable or answer.unread_bytes)
    read = {"response": answer.response, **({"result": sanitize(answer.value)} if is_whole else {})}
    try:
        is_refused = test.evaluate(variables | read, bool)
    except ExpressionError as error:
        if isinstance(outcome, Failure) or kind.marks_errors:
            return outcome
        cause = error if is_whole else "the answer could not be read whole"
        message = f"The tool answered, but its `failed_when` cannot tell whether it succeeded: {cause}."
        return Failure("tool", "invalid_result", message, no_effect=kind.tool.effect == "read")
    if not is_refused:
        return outcome
    said = answer.value if isinstance(answer.value, str) else compact(sanitize(answer.value))
    # Only a success is put to `authorize_result`, so nothing else may carry what it guards.
    reason = without_internals(said, kind) if is_whole and not kind.tool.authorize_result else ""
    message = "The tool refused the request" + (f": {reason}" if reason else ".")
    return Failure("tool", "tool_error", message, no_effect=True)
