"""Running a `Start`, and running it again only where that is safe. `outcomes` records what came of it."""

from dataclasses import replace

from django.db import transaction

from dispatch import events, transitions
from dispatch.calls import deferrals, failures, loading, payloads, retries
from dispatch.calls.inspecting import inspect
from dispatch.calls.job import Job
from dispatch.calls.outcomes import NOT_REPORTED, conclude
from dispatch.catalog.kind import Conflict, Failure, Outcome, Session
from dispatch.kinds.failed_when import judged
from dispatch.policy import judge
from dispatch.policy.endings import Status
from dispatch.policy.judge import Start
from dispatch.scheduling.leases import Lease


def prepare(job: Job, session: Session, lease: Lease) -> Job | Failure:
    with job.trace.timed("prepare_ms"):
        prepared = retries.with_retries(job, lease, session.prepare)
    return prepared if isinstance(prepared, Failure) else replace(job, confinement=prepared)


def run(job: Job, start: Start, session: Session, lease: Lease) -> None:
    if not job.is_write:
        lease.on_loss = session.stop
    _retry_loop(job, start, session, lease, _attempt(job, start, session))


def resume(job: Job, session: Session, lease: Lease) -> None:
    """After a lost worker. A write is tried again only if it is idempotent, or cannot have committed."""
    call = job.call
    if call.deferral:
        return conclude(job, judged(deferrals.follow(call, session), job.tool.kind, job.facts.variables))
    if job.tool.kind.runs_in_client:
        return conclude(job, NOT_REPORTED)
    lost = replace(failures.WORKER_LOST, no_effect=job.tool.kind.records_commit)
    prepared = prepare(job, session, lease) if lost.no_effect or _may_repeat(job) else None
    if not isinstance(prepared, Job) or not (start := judge.resume(prepared.effect, loading.round_of(call))):
        return conclude(job, lost)
    if not job.is_write:
        lease.on_loss = session.stop
    return _retry_loop(prepared, start, session, lease, lost)


def _retry_loop(job: Job, start: Start, session: Session, lease: Lease, outcome: Outcome) -> None:
    uncertain = False
    while isinstance(outcome, Failure):
        uncertain |= job.may_have_written(outcome)
        delay = retries.delay_before_retry(job, outcome, job.call.attempts)
        if delay is None or (uncertain and not _may_repeat(job)):
            break
        with job.trace.timed("backoff_ms"):
            retries.wait(lease, delay)
        # With no effect so far, the resource can be looked at again. Otherwise it may show this very write.
        if job.is_write and not uncertain and (obstacle := _look_again(job, session, lease)):
            outcome, uncertain = obstacle, isinstance(obstacle, Failure) and not obstacle.no_effect
            break
        if not _record_retry(job, outcome):
            break
        outcome = _attempt(job, start, session)
    conclude(job, outcome, uncertain=uncertain, may_wait=job.is_write and not uncertain)


def _attempt(job: Job, start: Start, session: Session) -> Outcome:
    with job.trace.timed("run_ms"):
        return judged(session.run(start, job.idempotency_key), job.tool.kind, job.facts.variables)


def _may_repeat(job: Job) -> bool:
    return not job.is_write or job.tool.config.idempotent


def _look_again(job: Job, session: Session, lease: Lease) -> Conflict | Failure | None:
    """None if the resource is as it was. That it cannot be read just now is no sign that it has changed."""
    if job.inspection is None:
        return None
    found = inspect(job, session, lease)
    if isinstance(found, Failure):
        if job.tool.kind.tries and not found.no_effect:  # its dry run may have been real
            return found
        return replace(found, no_effect=True, transient=True) if found.may_pass else Conflict()
    is_same = found and not found.refusal and job.inspected(found).effect.is_same_as(job.effect)
    return None if is_same else Conflict()


@transaction.atomic
def _record_retry(job: Job, failure: Failure) -> bool:
    call = job.call
    if judge.withdrawal(loading.overview(transitions.lock(call.id)).standing):
        return False
    payload = payloads.retried(job, failure)
    transitions.move(call, Status.RUNNING, events.RETRIED, payload, attempts=call.attempts + 1)
    return True
