"""The events of plans' votes and of notifications. A vote on one call is in dispatch/events.py."""

from typing import TypedDict

from audit.events import Event, Kind
from audit.marks import Marked
from dispatch.events import OfRun


class PlanVote(TypedDict):
    approve: bool
    rows: int  # how many it was cast on
    excluded: list[str]  # the ids of their calls


class PlanVoted(OfRun, PlanVote, Marked):
    plan: str
    digest: str
    user: str


class NotificationFailed(TypedDict):
    destination: str
    type: str
    attempts: int
    error: str


PLAN_VOTED = Event[PlanVoted](Kind.PLAN_VOTED)
NOTIFICATION_FAILED = Event[NotificationFailed](Kind.NOTIFICATION_FAILED)
