"""A fresh inspection, with no trial: for whoever settles an `unknown` write, or opens a held call."""

from contextlib import closing, suppress
from typing import Any

from django.db import transaction
from django.utils import timezone

from dispatch import changes, events, transitions
from dispatch.calls import execution
from dispatch.calls.evidence import redactor_for
from dispatch.calls.inspecting import inspect
from dispatch.calls.job import Job
from dispatch.calls.sessions import open_session
from dispatch.catalog.kind import Failure, Inspection
from dispatch.models import Approval, Call
from dispatch.policy.endings import Status
from dispatch.scheduling import queue
from dispatch.scheduling.leases import Lease
from secondkey_common.threads import borrowed_connection


def look_again(call_id: str) -> None:
    calls = Call.objects.select_related("run", "agent").filter(
        status__in=(Status.UNKNOWN, Status.PENDING_APPROVAL)
    )
    with borrowed_connection(), suppress(transitions.Overtaken, Call.DoesNotExist):
        call = calls.get(id=call_id)
        job, lease = Job.as_decided(call), Lease("")  # an inspection has no effect, so needs no real lease
        with closing(open_session(job)) as session:
            prepared = execution.prepare(job, session, lease)
            found = prepared if isinstance(prepared, Failure) else inspect(job, session, lease, may_try=False)
        look: dict[str, Any] = {
            "at": timezone.now().isoformat(),
            "error": redactor_for(job).text(found.message) if isinstance(found, Failure) else "",
        }
        if call.status == Status.UNKNOWN:
            look["inspection"] = found.to_store() if isinstance(found, Inspection) else None
        else:
            look |= {"round": call.round, "standing": _standing(job, found)}
        with transaction.atomic():
            transitions.lock(call.id)
            transitions.update(call, second_look=look)
            changes.announce(call)
            if look.get("standing") == "moved" and not job.tool.kind.tries:
                hold_again(call.approvals.get(round=call.round), actor="gateway")


@transaction.atomic
def hold_again(approval: Approval, *, actor: str) -> None:
    """Close a round that is out of date. The call takes the whole path again, and its holds stand."""
    call = transitions.lock(approval.call_id)
    if (call.status, call.round) != (Status.PENDING_APPROVAL, approval.round):
        return
    call.approvals.filter(round=call.round).update(state=Approval.State.CLOSED, chase_at=None)
    look = {"round": call.round, "standing": "moved"}
    payload = events.Outdated(round=call.round)
    fields = {"due_at": queue.next_look(), "second_look": look}
    transitions.move(call, Status.QUEUED, events.OUTDATED, payload, actor=actor, **fields)
    queue.nudge(call.id)


def _standing(job: Job, found: Inspection | Failure | None) -> str:
    if isinstance(found, Failure):
        return "unchecked"
    if found is None or job.inspection is None:
        return "moved"
    if job.tool.kind.tries:  # so there is no preview to compare
        return "current" if found.version == job.inspection.version else "moved"
    return "current" if job.inspected(found).effect.is_same_as(job.effect) else "moved"
