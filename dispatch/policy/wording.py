"""What the model is told when a call is refused or ends without a result. Others decide which it is."""

from dispatch.policy.cel.expressions import TOO_MANY_STEPS
from dispatch.policy.endings import Ending, Grounds, Status, cancelled, denied, invalid
from dispatch.policy.terms import Budget

_LEADS = {
    Status.FAILED: "Failed",
    Status.UNKNOWN: "Outcome unknown",
    Status.UNREPORTED: "No result",
}
_DO_NOT_REPEAT = " The change may or may not have been made. Do not repeat this call: a person will check."

# One answer for both, so that a caller cannot learn which resources exist.
NOT_FOUND_OR_FORBIDDEN = denied("not_found_or_forbidden", "It does not exist, or you may not use it.")
EXPIRED = Ending(Status.EXPIRED, "policy", "expired", "It was not approved and started in time.")
STALE = Ending(
    Status.STALE, "policy", "stale", "The resource kept changing. Read it again before proposing a change."
)
DEPENDENCY_FAILED = cancelled("An earlier call that it depends on did not succeed.", "dependency_failed")
RUN_CANCELLED = cancelled("The run was cancelled.")
SUPERSEDED = cancelled("It was proposed again with another preview.", "superseded")
UNREPORTED = Ending(
    Status.UNREPORTED, "tool", "unreported", "The agent was allowed to run it, and has not said that it did."
)
UNKNOWN_TOOL = invalid("unknown_tool", "There is no tool of that name.")
TOOL_WITHDRAWN = denied("forbidden", "The tool was withdrawn.")
KEY_NOT_VALID = denied("forbidden", "The key that proposed this call is no longer valid.")
PRINCIPAL_WITHDRAWN = denied("forbidden", "The agent may no longer act for this principal.")
PAST_DEADLINE = denied("deadline_exceeded", "The run's deadline has passed.")
FROZEN = denied("frozen", "An operator has frozen calls like this one. Do not retry.")

RULE_DENIES = "Policy does not allow this call."
RULE_TOO_COSTLY = f"A rule could not judge this call: {TOO_MANY_STEPS}. Send fewer items."
RULE_FAILED = "Policy could not judge this call."
NO_RULE = "No rule allows this call."
NOBODY_TO_ASK = "This call needs the confirmation of the person it is for, and it is for nobody."


def content(ending: Ending) -> str:
    advice = _DO_NOT_REPEAT if ending.status == Status.UNKNOWN else ""
    return f"{_LEADS.get(ending.status, 'Not executed')} ({ending.code}): {ending.message}{advice}"


def incomplete(finish_reason: str) -> Ending:
    return invalid(
        "incomplete",
        f"The message that held this call was cut short or refused (it ended with `{finish_reason}`), so its "
        "arguments may not be whole. Propose it again, in a shorter message.",
    )


def rejected(reason: str) -> Ending:
    guidance = f" Their guidance: {reason}" if reason else ""
    message = f"A reviewer rejected this call. Do not propose it again unchanged.{guidance}"
    return Ending(Status.REJECTED, "policy", "rejected", message)


def too_many_approvals(limit: int) -> Ending:
    message = f"This agent already has {limit} open approvals (SECONDKEY_MAX_OPEN_APPROVALS)."
    return denied("too_many_approvals", message)


def run_limit_reached(measure: str, limit: float) -> Ending:
    return denied("budget_exhausted", f"This run's limit of {limit:g} {measure} is used up.")


def would_exceed(budget: Budget) -> str:
    return f"This would exceed the budget {budget.name} ({budget.limit:,.15g} for each {budget.per})."


def exhausted(budget: Budget, amount: int = 0, used: int = 0) -> Ending:
    grounds = Grounds("budget", (budget.name,), used=used, asked=amount)
    return denied("budget_exhausted", f"{would_exceed(budget)} Do not retry.", grounds)


def uncounted(budget: Budget, error: str) -> Ending:
    reason = f": {error}" if error == TOO_MANY_STEPS else ""
    message = f"The budget {budget.name} could not count this call{reason}."
    return denied("forbidden", message, Grounds("budget_error", (budget.name,), error))
