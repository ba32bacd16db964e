"""The path of a call after intake. `advance` takes it as far as it can go.

wait for predecessors -> take slots -> inspect under the resource's lock -> the gate -> run -> finish

It is safe to call at any time, from any process, any number of times: only the holder of the lease acts.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from django.utils import timezone

from dispatch.calls import execution, failures, finishing, gate, loading, outcomes, postponing
from dispatch.calls.inspecting import Parked, end_in_doubt, inspect_under_claim
from dispatch.calls.job import Job
from dispatch.calls.plans import early, gathering
from dispatch.calls.sessions import session_for
from dispatch.catalog.in_force import catalog_by_id
from dispatch.catalog.kind import Failure
from dispatch.models import Call
from dispatch.policy import wording
from dispatch.policy.endings import Ending, Status
from dispatch.policy.judge import Deny, withdrawal
from dispatch.scheduling import affinity, leases, locks, predecessors, shares
from dispatch.scheduling.leases import Lease
from dispatch.transitions import Overtaken
from secondkey_common.threads import OUTAGES, borrowed_connection

logger = logging.getLogger(__name__)


def advance(call_id: str, *, claimant: str = "") -> Call | None:
    """The call as this left it, if it had the lease. A `claimant` starts an external call."""
    with borrowed_connection():
        call = leases.take(call_id)
        if call is None:
            return None
        step = _resume if call.status == Status.RUNNING else partial(_begin, claimant=claimant)
        return under_lease(call, partial(step, call))


def under_lease(call: Call, step: Callable[[Lease], None]) -> Call | None:
    with borrowed_connection(), leases.kept(call) as lease:
        try:
            step(lease)
        except Overtaken:
            return None
        except OUTAGES as error:
            logger.warning("%s will be resumed when its lease runs out: %s", call.id, error)
            return None
        except Exception:
            logger.exception("A fault while advancing %s", call.id)
            outcomes.abandon(call.id, lease.token)
            return None
    return call


def _begin(call: Call, lease: Lease, *, claimant: str) -> None:
    seen = loading.overview(call)
    tool = catalog_by_id(seen.catalog_id).tools.get(call.tool)
    if tool is None:
        return finishing.end(call, wording.TOOL_WITHDRAWN)
    job = replace(Job.of(call, tool), is_approved=postponing.is_approved(call))
    job.trace.timings["queue_ms"] = (timezone.now() - call.changed_at).total_seconds() * 1000

    fault = predecessors.failure(call)
    if not fault and gathering.is_looking_at(call):
        return early.take_up(job, lease, seen.standing)
    if call.catalog_id != seen.catalog_id or call.round:  # so it is not the call that intake judged
        if denial := gate.screen(job, seen.standing, fault=fault):
            return gate.refuse(job, denial)
    elif ending := withdrawal(seen.standing) or fault:
        return gate.refuse(job, Deny(ending))
    is_edit = call.round and not job.is_approved  # it can only be held again, so it need not wait its turn
    if (not is_edit and predecessors.park_behind(call)) or affinity.hand_over(call, job.tool):
        return None

    slots = locks.slots_needed(call, tool)
    is_held_unseen = tool.can_be_held and not tool.kind.inspects and tool.kind.is_prepared(call.tenant_id)
    if is_held_unseen and (slots or not shares.has_room(call, tool)):
        gate.enter(job, may_start=False)  # holding it asks nothing of its tool, so it takes no slot
        if not call.lease:
            return None
    step = partial(_decide_and_run, job, lease, claimant)
    return shares.in_slots(call, tool, slots, step, regardless=bool(claimant))


def _decide_and_run(job: Job, lease: Lease, claimant: str) -> None:
    tool = job.tool
    with session_for(job) as session, suppress(Parked):
        prepared = execution.prepare(job, session, lease)
        if isinstance(prepared, Failure):
            return _cannot_start(job, prepared)
        ready = inspect_under_claim(prepared, session, lease) if tool.kind.inspects else prepared
        if isinstance(ready, Failure):
            return _cannot_start(prepared, ready)
        if isinstance(ready, Ending):
            return gate.refuse(prepared, Deny(ready))
        job, start = gate.enter(ready, claimant=claimant)
        if start and not tool.kind.runs_in_client:
            execution.run(replace(job, is_approved=False), start, session, lease)
    return None


def _cannot_start(job: Job, failure: Failure) -> None:
    if job.tool.kind.tries and not failure.no_effect:
        end_in_doubt(job, failure)
    elif not postponing.postpone(job, failure):
        gate.refuse(job, Deny(failures.before_running(failure)))


def _resume(call: Call, lease: Lease) -> None:
    """Its worker was lost. It goes on under the catalog that it started under, or not at all."""
    job = Job.as_decided(call)
    with shares.slot(call, job.tool, regardless=True), session_for(job) as session:
        execution.resume(job, session, lease)
