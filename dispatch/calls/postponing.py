"""An approved call that meets a rate limit or an outage, and has had no effect. Its approval stands.

It waits with no thread, lock or sandbox, and then takes the whole path again.
"""

from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from audit.events import Kind
from audit.trace import events_of
from dispatch import events, transitions
from dispatch.calls import payloads
from dispatch.calls.deferrals import UPSTREAM
from dispatch.calls.job import Job
from dispatch.catalog.kind import Failure
from dispatch.models import Approval, Call
from dispatch.policy.endings import Status
from dispatch.scheduling import locks

SOONEST, LATEST = timedelta(seconds=1), timedelta(minutes=1)


def is_approved(call: Call) -> bool:
    """Also when a conflict has used its round or a change has closed it, so reviewers are owed another."""
    states = (Approval.State.APPROVED, Approval.State.USED, Approval.State.CLOSED)
    return bool(call.round) and call.approvals.filter(round=call.round, state__in=states).exists()


def postpone(job: Job, failure: Failure) -> bool:
    """Before it starts. False if waiting cannot help, or the approval would expire first."""
    call = job.call
    pause = min(max((timezone.now() - call.changed_at) / 2, SOONEST), LATEST)
    if not (job.is_approved and failure.may_pass and (until := _next_try(call, failure, pause))):
        return False
    payload = payloads.postponed(job, failure)
    with transaction.atomic():
        transitions.lock(call.id)
        locks.park(call, UPSTREAM, until=until)
        if not _was_told(call, payload["error"]):
            transitions.note(call, events.POSTPONED, payload)
    return True


def give_back(job: Job, failure: Failure) -> bool:
    """For a write that was started and turned away. Every attempt must certainly have had no effect."""
    call, retries = job.call, job.tool.config.retries
    # Each start is recorded, so the pause keeps doubling: a day's outage is some thirty events.
    pause = SOONEST * 2 ** min(max(call.attempts - retries, 0), 16)
    if not (call.round and retries and failure.transient and (until := _next_try(call, failure, pause))):
        return False
    with transaction.atomic():
        transitions.lock(call.id)
        transitions.move(call, Status.QUEUED, events.POSTPONED, payloads.postponed(job, failure))
        call.approvals.filter(round=call.round).update(state=Approval.State.APPROVED)
        locks.park(call, UPSTREAM, until=until)
    return True


def _next_try(call: Call, failure: Failure, pause: timedelta) -> datetime | None:
    until = timezone.now() + max(pause, timedelta(seconds=failure.retry_after or 0))
    return until if call.expires_at and until < call.expires_at else None


def _was_told(call: Call, error: events.Error) -> bool:
    """A day's outage is one event, and not a thousand."""
    last = events_of(call.tenant_id, call.id)[-1]
    return bool(
        last["kind"] == Kind.CALL_POSTPONED and last["payload"].get("error", error)["code"] == error["code"]
    )
