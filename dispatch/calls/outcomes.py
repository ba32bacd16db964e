"""Saying honestly what came of a call that has started. Nothing here runs a tool.

For a write, `failed` means no effect. Whatever is less certain than that is `unknown`.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.db import connection, transaction

from dispatch import events, transitions
from dispatch.calls import deferrals, failures, finishing, postponing
from dispatch.calls.evidence import redactor_for, trace_of
from dispatch.calls.job import Job
from dispatch.calls.rounds import MAX_CHANGES
from dispatch.catalog.kind import Conflict, Deferred, Failure, Outcome, Success
from dispatch.kinds.results import Result, shape
from dispatch.policy import wording
from dispatch.policy.endings import Ending, Status
from dispatch.scheduling import locks, queue
from dispatch.transitions import Overtaken
from secondkey_common.threads import OUTAGES, release_connection

# For this many seconds, a result waits in memory for the database to come back.
OUTAGE_PATIENCE = 30
CONFLICT = Failure("tool", "conflict", "The resource changed under it. Read it again first.", no_effect=True)
NOT_REPORTED = Failure("tool", "timeout", "The agent claimed it and did not report a result in time.")


def conclude(job: Job, outcome: Outcome, *, uncertain: bool = False, may_wait: bool = False) -> None:
    """Record the last attempt's outcome. `uncertain`: an earlier attempt may have had its effect."""
    call = job.call
    if isinstance(outcome, Deferred):
        return deferrals.park(job, outcome)
    if isinstance(outcome, Conflict):
        if call.is_write and call.inspection and not uncertain and call.status == Status.RUNNING:
            return _go_round_again(job)
        outcome = CONFLICT
    verdict: Result | Failure | Ending = _shape(job, outcome) if isinstance(outcome, Success) else outcome
    if isinstance(verdict, Failure):
        verdict = failures.after_running(verdict, uncertain=uncertain or job.may_have_written(verdict))
        if job.tool.is_hook and (verdict.status == Status.UNKNOWN or outcome is NOT_REPORTED):
            verdict = wording.UNREPORTED
    try:
        if not (may_wait and isinstance(outcome, Failure) and postponing.give_back(job, outcome)):
            finishing.finish(job, verdict)
    except (Overtaken, *OUTAGES):
        if not connection.in_atomic_block:
            _keep_trying(lambda: _report_late(job, verdict))
        raise
    return None


def abandon(call_id: str, lease: str) -> None:
    """After a fault in the gateway itself. If this fails too, the lease runs out and the call is resumed."""
    with suppress(*OUTAGES), transaction.atomic():
        call = transitions.lock(call_id)
        if call.lease == lease:
            uncertain = call.status == Status.RUNNING and call.is_write
            finishing.end(call, failures.after_running(failures.INTERNAL_ERROR, uncertain=uncertain))


def _shape(job: Job, success: Success) -> Result | Failure:
    redactor, variables = redactor_for(job, detect=job.tool.config.detect_secrets), job.facts.variables
    call = job.call
    return shape(
        success, job.tool, call_id=call.id, toolset=call.run.toolset, variables=variables, redactor=redactor
    )


@transaction.atomic
def _go_round_again(job: Job) -> None:
    call = job.call
    transitions.lock(call.id)
    fields: dict[str, Any] = {"changes": call.changes + 1, "lease": "", "due_at": queue.next_look()}
    transitions.move(call, Status.QUEUED, events.CONFLICTED, events.Conflicted(trace=trace_of(job)), **fields)
    if call.changes >= MAX_CHANGES:
        finishing.end(call, wording.STALE)
    else:
        locks.release(call)
        queue.nudge(call.id)


def _keep_trying(record: Callable[[], None]) -> None:
    ends_at = time.monotonic() + OUTAGE_PATIENCE
    while time.monotonic() < ends_at:
        release_connection()
        with suppress(*OUTAGES):
            return record()
        time.sleep(0.5)
    return None


@transaction.atomic
def _report_late(job: Job, verdict: Result | Ending) -> None:
    """This thread was given up for lost, or lost the database, but it knows what became of the write."""
    was, call = job.call, transitions.lock(job.call.id)
    is_same_write = call.is_write and call.changes == was.changes
    succeeded = isinstance(verdict, Result)
    # A failure settles nothing if another worker has made an attempt of its own since.
    certainly_failed = (
        isinstance(verdict, Ending) and verdict.status == Status.FAILED and call.attempts == was.attempts
    )
    if not (is_same_write and (succeeded or certainly_failed)):
        return
    if call.status in (Status.RUNNING, Status.UNKNOWN):
        finishing.finish(replace(job, call=call), verdict)
    else:
        finishing.note_if_contradicted(call, succeeded=succeeded)
