"""What a tool's failure makes of its call."""

from dispatch.catalog.kind import Failure
from dispatch.policy.endings import Ending, Status

WORKER_LOST = Failure("gateway", "worker_lost", "The worker running it stopped.", transient=True)
INTERNAL_ERROR = Failure("gateway", "internal_error", "The gateway met a fault of its own.")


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
