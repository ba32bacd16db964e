"""Looking at a row ahead of its turn. It may be held on what is seen, and otherwise only waits.

The rows before it have yet to run, so a refusal now says nothing of what its turn will bring.
"""

from contextlib import suppress
from enum import StrEnum
from functools import partial

from django.db import transaction

from dispatch import transitions
from dispatch.calls import execution, gate, loading, meters, rounds
from dispatch.calls.inspecting import Parked, end_in_doubt, inspect, inspect_under_claim
from dispatch.calls.job import Job, resource_key
from dispatch.calls.plans import gathering
from dispatch.calls.proposals import work_ahead
from dispatch.calls.sessions import session_for
from dispatch.catalog.kind import Failure, Session
from dispatch.policy.endings import OPEN
from dispatch.policy.judge import AskReviewers, Deny, Verdict, judge
from dispatch.policy.state import Standing
from dispatch.scheduling import affinity, leases, locks, predecessors, queue, shares
from dispatch.scheduling.leases import Lease
from dispatch.values.strict import sanitize
from secondkey_common import plain_sql

_EARLIER_WRITES = f"""
    SELECT id, plan_id FROM dispatch_call
    WHERE resource_key = %s AND id < %s AND effect = 'write' AND status IN ({", ".join(["%s"] * len(OPEN))})
"""


class PassedOver(StrEnum):
    ALLOWED = "allowed"
    REFUSED = "refused"
    SAME_RESOURCE = "same_resource"
    UNAVAILABLE = "unavailable"


def take_up(job: Job, lease: Lease, standing: Standing) -> None:
    call, tool = job.call, job.tool
    if gate.screen(job, standing):
        _pass_over(job, PassedOver.REFUSED)
    elif not _needs_its_tool(job):
        _hold_or_pass_over(job)
    elif not affinity.hand_over(call, tool):
        shares.in_slots(call, tool, locks.slots_needed(call, tool), partial(_look, job, lease))


def _needs_its_tool(job: Job) -> bool:
    """A write that cannot be held is still inspected, since a later row may share its resource."""
    kind = job.tool.kind
    if job.tool.can_be_held:
        return kind.inspects or not kind.is_prepared(job.call.tenant_id)
    return kind.inspects and job.is_write


def _look(job: Job, lease: Lease) -> None:
    with session_for(job) as session, suppress(Parked):
        seen, why = _inspected(job, session, lease)
        if why:
            _pass_over(seen, why)
        elif not seen.tool.kind.tries:
            _hold_or_pass_over(seen)
        else:
            _try(seen, session, lease)


def _hold_or_pass_over(job: Job) -> None:
    if why := _why_not_held(job):
        return _pass_over(job, why)
    verdict = _hold_if_asked(job)
    if verdict and not isinstance(verdict, AskReviewers):
        _pass_over(job, PassedOver.REFUSED if isinstance(verdict, Deny) else PassedOver.ALLOWED)
    return None


def _hold_if_asked(job: Job) -> Verdict | None:
    """Ahead of its turn a call can only be held. Any other verdict is returned, and not committed."""
    work_ahead(job.tool, job.facts, job.secrets)
    with transaction.atomic():
        job, seen = gate.read_afresh(job)
        if seen is None:
            return None
        state = loading.state_of(job, job.effect, seen)
        verdict = judge(job.tool.policy, job.facts, job.effect, state)
        if not isinstance(verdict, Deny):  # so that the rows after it cannot take its share
            meters.reserve(job.call, job.tool.budgets, verdict.charges, state.reserved)
        if isinstance(verdict, AskReviewers) and (ending := rounds.ask(job, verdict)):
            return Deny(ending)
        return verdict


@transaction.atomic
def _pass_over(job: Job, why: PassedOver) -> None:
    call = job.call
    transitions.lock(call.id)
    transitions.update(call, passed_over=why.value, resource_key=_resource_of(job))
    locks.release(call)
    gathering.move_on(call.plan_id or "")
    if not predecessors.park_behind(call):
        leases.give_up(call)
        queue.nudge(call.id)


def _inspected(job: Job, session: Session, lease: Lease) -> tuple[Job, PassedOver | None]:
    """With no trial, which is only for a row that may be held."""
    prepared = execution.prepare(job, session, lease)
    if isinstance(prepared, Failure):
        return job, PassedOver.UNAVAILABLE
    if not job.tool.kind.inspects:
        return prepared, None
    found = inspect(prepared, session, lease, may_try=False)
    if found is None or isinstance(found, Failure):
        return prepared, PassedOver.UNAVAILABLE if found else PassedOver.REFUSED
    return prepared.inspected(found), None


def _try(job: Job, session: Session, lease: Lease) -> None:
    """As at its turn: under the resource's lock, and not if the call would be denied."""
    if why := _why_not_held(job):
        return _pass_over(job, why)
    tried = inspect_under_claim(job, session, lease)
    if isinstance(tried, Job):
        return _hold_or_pass_over(tried)
    if isinstance(tried, Failure) and not tried.no_effect:
        return end_in_doubt(job, tried)
    return _pass_over(job, PassedOver.UNAVAILABLE if isinstance(tried, Failure) else PassedOver.REFUSED)


def _why_not_held(job: Job) -> PassedOver | None:
    if _follows_a_write_to_its_resource(job):
        return PassedOver.SAME_RESOURCE
    if job.inspection and job.inspection.refusal:
        return PassedOver.REFUSED
    return None if job.tool.can_be_held else PassedOver.ALLOWED


def _follows_a_write_to_its_resource(job: Job) -> bool:
    call, key = job.call, _resource_of(job)
    found = plain_sql.query(_EARLIER_WRITES, key, call.id, *map(str, OPEN)) if key else []
    return any(plan_id == call.plan_id or id in call.after for id, plan_id in found)


def _resource_of(job: Job) -> str:
    kind = job.tool.kind
    known_id = kind.inspects and not job.inspection and kind.resource_id(job.facts.variables)
    return resource_key(job.call.tenant_id, sanitize(known_id)) if known_id else job.resource_key
