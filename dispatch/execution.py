"""Running a call that has passed the gate, and saying honestly what came of it.

For a write, `failed` means no effect. Whatever is less certain than that is `unknown`.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.db import connection, transaction

from audit.events import Kind
from dispatch import claims, endings, finishing, queue, retries, transitions
from dispatch.endings import Ending
from dispatch.inspecting import inspect
from dispatch.kinds.base import Confinement, Conflict, Failure, Inspection, Outcome, Session, Success
from dispatch.leases import Lease
from dispatch.models import Call, Status
from dispatch.results import Result, shape
from dispatch.rounds import MAX_CHANGES
from dispatch.standing import standing_of
from dispatch.threads import OUTAGES, release_connection
from dispatch.transitions import Overtaken
from dispatch.values.strict import sanitize
from dispatch.work import Work

# For this many seconds, a result waits in memory for the database to come back.
OUTAGE_PATIENCE = 30
CONFLICT = Failure("tool", "conflict", "The resource changed under it. Read it again first.", no_effect=True)


def prepare(work: Work, session: Session, lease: Lease) -> Failure | None:
    with work.timed("prepare_ms"):
        prepared = retries.patiently(work, lease, session.prepare)
    if isinstance(prepared, Confinement):
        work.confinement = prepared
    return prepared if isinstance(prepared, Failure) else None


def run(work: Work, session: Session, lease: Lease) -> None:
    if not work.call.is_write:
        lease.on_loss = session.stop
    _carry_on(work, session, lease, _attempt(work, session))


def resume(work: Work, session: Session, lease: Lease) -> None:
    """After a lost worker. Only a read, or a write that honours its idempotency key, is tried again."""
    call = work.call
    if work.tool.kind.runs_in_client:
        lost = Failure("tool", "timeout", "The agent claimed it and did not report a result in time.")
    elif _may_repeat(work) and not prepare(work, session, lease) and _is_as_approved(work):
        lost = endings.WORKER_LOST
    else:
        lost = replace(endings.WORKER_LOST, transient=False)
    if not call.is_write:
        lease.on_loss = session.stop
    _carry_on(work, session, lease, lost)


def conclude(work: Work, outcome: Outcome, *, uncertain: bool = False) -> None:
    """Record the last attempt's outcome. `uncertain`: an earlier attempt may have had its effect."""
    call = work.call
    if isinstance(outcome, Conflict):
        if call.is_write and call.inspection and not uncertain and call.status == Status.RUNNING:
            return _go_round_again(work)
        outcome = CONFLICT
    verdict: Result | Failure | Ending = _shape(work, outcome) if isinstance(outcome, Success) else outcome
    if isinstance(verdict, Failure):
        verdict = endings.after_running(verdict, uncertain=uncertain or _is_uncertain(call, verdict))
    try:
        finishing.finish(work, verdict)
    except (Overtaken, *OUTAGES):
        if not connection.in_atomic_block:
            _keep_trying(lambda: _report_late(work, verdict))
        raise
    return None


def abandon(call_id: str, lease: str) -> None:
    """After a fault in the gateway itself. If this fails too, the lease runs out and the call is resumed."""
    with suppress(*OUTAGES), transaction.atomic():
        call = transitions.lock(call_id)
        if call.lease == lease:
            uncertain = call.status == Status.RUNNING and call.is_write
            finishing.end(call, endings.after_running(endings.INTERNAL_ERROR, uncertain=uncertain))


def _carry_on(work: Work, session: Session, lease: Lease, outcome: Outcome) -> None:
    call, uncertain = work.call, False
    while isinstance(outcome, Failure):
        uncertain |= _is_uncertain(call, outcome)
        delay = retries.delay_before_retry(work, outcome, call.attempts)
        if delay is None or (uncertain and not _may_repeat(work)):
            break
        with work.timed("backoff_ms"):
            retries.wait(lease, delay)
        # With no effect so far, the resource can be looked at again. Otherwise it may show this very write.
        if call.is_write and not uncertain and not _is_unchanged(work, session, lease):
            outcome = Conflict()
        elif _record_retry(work, outcome):
            outcome = _attempt(work, session)
        else:
            break
    conclude(work, outcome, uncertain=uncertain)


def _attempt(work: Work, session: Session) -> Outcome:
    with work.timed("run_ms"):
        return session.run(work.inspection, work.idempotency_key)


def _shape(work: Work, success: Success) -> Result | Failure:
    redactor = work.redactor(detect=work.tool.config.detect_secrets)
    return shape(success, work.tool, call_id=work.call.id, variables=work.variables, redactor=redactor)


def _is_uncertain(call: Call, failure: Failure) -> bool:
    return call.is_write and not failure.no_effect


def _may_repeat(work: Work) -> bool:
    return not work.call.is_write or work.tool.config.idempotent


def _is_as_approved(work: Work) -> bool:
    call = work.call
    return not call.round or call.approvals.filter(round=call.round, tool_version=work.tool_version).exists()


def _is_unchanged(work: Work, session: Session, lease: Lease) -> bool:
    if (checked := work.inspection) is None:
        return True
    found = inspect(work, session, lease)
    return isinstance(found, Inspection) and (found.id, found.version) == (checked.id, checked.version)


@transaction.atomic
def _record_retry(work: Work, failure: Failure) -> bool:
    call = work.call
    if standing_of(transitions.lock(call.id)).withdrawal:
        return False
    message = work.redactor().text(sanitize(failure.message))
    error = {"class": failure.error_class, "code": failure.code, "message": message}
    payload = {"attempt": call.attempts + 1, "error": error, "trace": work.trace()}
    transitions.move(call, Status.RUNNING, Kind.CALL_RETRIED, payload, attempts=call.attempts + 1)
    return True


@transaction.atomic
def _go_round_again(work: Work) -> None:
    call = work.call
    transitions.lock(call.id)
    fields: dict[str, Any] = {"changes": call.changes + 1, "lease": "", "due_at": queue.next_look()}
    transitions.move(call, Status.QUEUED, Kind.CALL_CONFLICTED, {"trace": work.trace()}, **fields)
    if call.changes >= MAX_CHANGES:
        finishing.end(call, endings.STALE)
    else:
        claims.release(call)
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
def _report_late(work: Work, verdict: Result | Ending) -> None:
    """This thread was given up for lost, or lost the database, but it knows what became of the write."""
    was, call = work.call, transitions.lock(work.call.id)
    is_same_write = call.is_write and call.changes == was.changes
    succeeded = isinstance(verdict, Result)
    # A failure settles nothing if another worker has made an attempt of its own since.
    certainly_failed = (
        isinstance(verdict, Ending) and verdict.status == Status.FAILED and call.attempts == was.attempts
    )
    if not (is_same_write and (succeeded or certainly_failed)):
        return
    if call.status in (Status.RUNNING, Status.UNKNOWN):
        finishing.finish(replace(work, call=call), verdict)
    else:
        finishing.note_if_contradicted(call, succeeded=succeeded)
