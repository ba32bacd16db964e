"""Looking at the resource. A write's last look is made while it holds the resource's claim."""

from dataclasses import asdict, dataclass, field, replace
from functools import partial

from dispatch.calls import failures, finishing, gate, loading
from dispatch.calls.job import Job, resource_key
from dispatch.calls.retries import with_retries
from dispatch.catalog.kind import Failure, Inspection, Session
from dispatch.policy import wording
from dispatch.policy.endings import Ending
from dispatch.scheduling import locks
from dispatch.scheduling.leases import Lease
from dispatch.values.strict import sanitize
from secondkey_common.threads import borrowed_connection

MAX_LOOKS = 3


class Parked(Exception):
    """Another write has the resource, so this call has been parked until it is done."""


@dataclass(frozen=True)
class _TrialInDoubt(Failure):
    found: Inspection = field(kw_only=True)  # just before it


def inspect_under_claim(job: Job, session: Session, lease: Lease) -> Job | Failure | Ending:
    """The job with its inspection, or why the call cannot go on."""
    call, known_id = job.call, job.tool.kind.resource_id(job.facts.variables)
    expected = resource_key(call.tenant_id, sanitize(known_id)) if known_id else call.resource_key
    for _ in range(MAX_LOOKS):
        if job.is_write and expected and not locks.take_or_park(call, {expected: 1}):
            raise Parked
        found = inspect(job, session, lease)
        if found is None:
            return wording.NOT_FOUND_OR_FORBIDDEN
        if isinstance(found, Failure):
            return found
        job = job.inspected(found)
        if not job.is_write or job.resource_key == expected:
            return job
        expected = job.resource_key
    return wording.STALE


def inspect(job: Job, session: Session, lease: Lease, *, may_try: bool = True) -> Inspection | Failure | None:
    with job.trace.timed("inspect_ms"):
        return with_retries(job, lease, partial(_look, job, session, may_try and job.tool.kind.tries))


def end_in_doubt(job: Job, failure: Failure) -> None:
    """Its dry run may have been real. Whoever settles it, and later writes, must know of what resource."""
    if isinstance(failure, _TrialInDoubt):
        job = job.inspected(replace(failure.found, before=None, after=None))
    finishing.finish(job, failures.after_running(failure, uncertain=True))


def _look(job: Job, session: Session, tries: bool) -> Inspection | Failure | None:
    found = _strict(session.inspect())
    if not (tries and isinstance(found, Inspection)) or found.refusal:
        return found
    # A service that ignores a dry run makes the write, so none is sent for a call that is to be denied.
    with borrowed_connection():
        denial = gate.screen(job.inspected(found), loading.overview(job.call).standing)
    if denial:
        return replace(found, refusal={"code": denial.ending.code, "message": denial.ending.message})
    tried = _strict(session.trial(found))
    if isinstance(tried, Failure) and not tried.no_effect:
        return _TrialInDoubt(**vars(tried), found=found)
    return tried


def _strict(found: Inspection | Failure | None) -> Inspection | Failure | None:
    return Inspection(**sanitize(asdict(found))) if isinstance(found, Inspection) else found
