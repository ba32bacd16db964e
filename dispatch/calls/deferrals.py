"""A started call that its upstream has left waiting. It holds no thread: the sweeper has it asked after."""

from dataclasses import asdict
from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from dispatch import changes, events, transitions
from dispatch.calls import loading
from dispatch.calls.evidence import trace_of
from dispatch.calls.job import Job
from dispatch.catalog.kind import Deferred, Failure, Outcome, Session
from dispatch.models import Call
from dispatch.policy.judge import withdrawal
from dispatch.scheduling import locks
from secondkey_common.threads import release_connection

UPSTREAM = "upstream"
SOONEST, LATEST = timedelta(seconds=1), timedelta(seconds=30)
# An upstream that cannot be asked for this long leaves the call in doubt.
LONGEST_SILENCE = timedelta(hours=1)


def follow(call: Call, session: Session) -> Outcome:
    is_withdrawn = withdrawal(loading.overview(call).standing) is not None
    release_connection()
    outcome = session.follow(call.deferral["handle"], cancel=is_withdrawn)
    if isinstance(outcome, Deferred):
        call.deferral["heard_at"] = timezone.now().isoformat()
    elif isinstance(outcome, Failure) and outcome.transient:
        silence = timezone.now() - datetime.fromisoformat(call.deferral["heard_at"])
        if silence < LONGEST_SILENCE:
            return Deferred(call.deferral["handle"], call.deferral["approval"])
    return outcome


@transaction.atomic
def park(job: Job, deferred: Deferred) -> None:
    call, now, before = job.call, timezone.now(), job.call.deferral
    transitions.lock(call.id)
    transitions.update(
        call,
        deferral={"heard_at": now.isoformat(), **(before or {}), **asdict(deferred)},
        lease="",
        waiting_for=UPSTREAM,
        due_at=now + min(max((now - call.changed_at) / 20, SOONEST), LATEST),
    )
    locks.release(call, keep=call.resource_key)
    if before is None:
        payload: events.Deferred = {"upstream_call": deferred.handle["handle"], "trace": trace_of(job)}
        transitions.note(call, events.DEFERRED, payload)
    elif before["approval"] != deferred.approval:
        changes.announce(call)
