"""The ways a call ends without a result, in the words that the model is given."""

from dataclasses import dataclass

from dispatch.kinds.base import Failure
from dispatch.models import Status

_LEADS = {
    Status.FAILED: "Failed",
    Status.UNKNOWN: "Outcome unknown",
}
_DO_NOT_REPEAT = " The change may or may not have been made. Do not repeat this call: a person will check."


@dataclass(frozen=True)
class Ending:
    status: Status
    error_class: str
    code: str
    message: str

    @property
    def content(self) -> str:
        advice = _DO_NOT_REPEAT if self.status == Status.UNKNOWN else ""
        return f"{_LEADS.get(self.status, 'Not executed')} ({self.code}): {self.message}{advice}"


def invalid(code: str, message: str) -> Ending:
    return Ending(Status.INVALID, "model", code, message)


def denied(code: str, message: str) -> Ending:
    return Ending(Status.DENIED, "policy", code, message)


def cancelled(message: str, code: str = "cancelled") -> Ending:
    return Ending(Status.CANCELLED, "policy", code, message)


def rejected(reason: str) -> Ending:
    guidance = f" Their guidance: {reason}" if reason else ""
    message = f"A reviewer rejected this call. Do not propose it again unchanged.{guidance}"
    return Ending(Status.REJECTED, "policy", "rejected", message)


def before_running(failure: Failure) -> Ending:
    """A failure that came before the tool was started."""
    status = {"model": Status.INVALID, "policy": Status.DENIED}.get(failure.error_class, Status.FAILED)
    return Ending(status, failure.error_class, failure.code, failure.message)


def after_running(failure: Failure, *, uncertain: bool) -> Ending:
    message = failure.message
    if uncertain:
        return Ending(Status.UNKNOWN, failure.error_class, _uncertain_code(failure), message)
    if failure.retry_after:
        message += f" It can be tried again in {failure.retry_after:.0f} s."
    return Ending(Status.FAILED, failure.error_class, failure.code, message)


def _uncertain_code(failure: Failure) -> str:
    # A tool's own code would read as a verdict. The sandbox's and the gateway's only name the cause.
    return "outcome_unknown" if failure.error_class == "tool" else failure.code


# One answer for both, so that a caller cannot learn which resources exist.
NOT_FOUND_OR_FORBIDDEN = denied("not_found_or_forbidden", "It does not exist, or you may not use it.")
EXPIRED = Ending(Status.EXPIRED, "policy", "expired", "It was not approved and started in time.")
STALE = Ending(
    Status.STALE, "policy", "stale", "The resource kept changing. Read it again before proposing a change."
)
DEPENDENCY_FAILED = cancelled("An earlier call that it depends on did not succeed.", "dependency_failed")
RUN_CANCELLED = cancelled("The run was cancelled.")

WORKER_LOST = Failure("gateway", "worker_lost", "The worker running it stopped.", transient=True)
INTERNAL_ERROR = Failure("gateway", "internal_error", "The gateway met a fault of its own.")
