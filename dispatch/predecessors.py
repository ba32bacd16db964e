"""Keeping a call behind the calls of its turn that come first. dispatch.ordering says which those are."""

from dispatch import claims, endings, queue
from dispatch.endings import Ending
from dispatch.models import OPEN, Call, Status


def failure(call: Call) -> Ending | None:
    return endings.DEPENDENCY_FAILED if _verdict(call) == "failed" else None


def park_behind(call: Call) -> bool:
    if _verdict(call) == "clear":
        return False
    claims.park(call, claims.PREDECESSOR)
    if _verdict(call) != "waiting":
        queue.nudge(call.id)  # one of them ended while this call was being parked
    return True


def _verdict(call: Call) -> str:
    if not call.after:
        return "clear"
    statuses = dict(Call.objects.filter(id__in=call.after).values_list("id", "status"))
    if any(call.after[id] and status not in (*OPEN, Status.SUCCEEDED) for id, status in statuses.items()):
        return "failed"
    return "waiting" if any(status in OPEN for status in statuses.values()) else "clear"
