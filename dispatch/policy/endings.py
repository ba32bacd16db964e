"""A call's statuses, and the value that says why it ended without a result. `wording` has the words."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal, NamedTuple


class Status(StrEnum):
    QUEUED = "queued"
    PENDING_APPROVAL = "pending_approval"
    RUNNING = "running"
    UNKNOWN = "unknown"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    INVALID = "invalid"
    DENIED = "denied"
    REJECTED = "rejected"
    EXPIRED = "expired"
    STALE = "stale"
    CANCELLED = "cancelled"
    UNREPORTED = "unreported"  # a hook's call, which its agent may or may not have run. Nobody is asked


# Statuses in which the gateway still has something to do.
OPEN = (Status.QUEUED, Status.PENDING_APPROVAL, Status.RUNNING)
# These still have to be run, reviewed or settled.
UNFINISHED = (*OPEN, Status.UNKNOWN)
# The code of a call that lacks its principal's OAuth connection.
CONNECTION_REQUIRED = "connection_required"


class Grounds(NamedTuple):
    """Which check denied a call, where the model's message does not say. Only the log gets it."""

    cause: Literal["authorize", "rule", "rule_error", "no_rule", "nobody_to_ask", "budget", "budget_error"]
    names: tuple[str, ...] = ()  # of the rules, or the budget
    error: str = ""
    used: int = 0  # of the budget, and what this call asked of it
    asked: int = 0


@dataclass(frozen=True)
class Ending:
    status: Status
    error_class: str
    code: str
    message: str
    grounds: Grounds | None = field(default=None, compare=False)


def invalid(code: str, message: str) -> Ending:
    return Ending(Status.INVALID, "model", code, message)


def denied(code: str, message: str, grounds: Grounds | None = None) -> Ending:
    return Ending(Status.DENIED, "policy", code, message, grounds)


def cancelled(message: str, code: str = "cancelled") -> Ending:
    return Ending(Status.CANCELLED, "policy", code, message)
