"""Where a new call goes on: on this thread, on another of this process, or in a worker."""

from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial

from dispatch.calls import execution, pipeline
from dispatch.calls.job import Job
from dispatch.calls.sessions import open_session
from dispatch.catalog.kind import Session
from dispatch.policy.endings import Status
from dispatch.policy.judge import Start
from dispatch.scheduling import affinity, inline, predecessors, queue, shares
from dispatch.scheduling.leases import Lease


def schedule(job: Job, start: Start | None) -> inline.Progress | None:
    """Find a thread for a new call. Called in the transaction that stores it."""
    call = job.call
    if start:
        own = replace(job, call=copy(call))  # the request's copy must never show what is not yet committed
        own.call.may_hold_locks = False
        run = partial(_run, own, start, open_session(own))
        return inline.after_commit(partial(pipeline.under_lease, own.call, run), has_started=True)
    if call.status != Status.QUEUED:
        return None
    if call.turn_id or not call.plan_id:  # a listed plan was let in whole
        queue.refuse_if_full(call.tenant_id)
    if predecessors.park_behind(call):
        return None
    if job.tool.kind.remote and shares.has_room(call, job.tool):
        return inline.after_commit(partial(pipeline.advance, call.id))
    queue.nudge(call.id, worker=affinity.home_of(call, job.tool))
    return None


def _run(job: Job, start: Start, session: Session, lease: Lease) -> None:
    with shares.slot(job.call, job.tool, regardless=True), closing(session):
        execution.run(job, start, session, lease)
