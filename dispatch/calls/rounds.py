"""Putting a call to reviewers. Each round shows one thing, under one digest."""

import secrets
from collections.abc import Sequence
from dataclasses import asdict
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db.models import Count, Q
from django.utils import timezone

from accounts.models import Agent
from dispatch import events, transitions
from dispatch.calls import payloads
from dispatch.calls.job import Job
from dispatch.calls.plans import gathering
from dispatch.models import Approval, Call
from dispatch.policy import digest, wording
from dispatch.policy.endings import Ending, Status
from dispatch.policy.holds import HIGH_IMPACT, Hold
from dispatch.policy.judge import AskReviewers
from dispatch.policy.rules import Decision
from dispatch.scheduling import locks
from dispatch.vouching.origins import untrusted_values

MAX_CHANGES = 3


def ask(job: Job, verdict: AskReviewers) -> Ending | None:
    """Hold the call, or say why it cannot be held."""
    call, effect, cause = job.call, verdict.effect, verdict.cause
    previous = call.approvals.get(round=call.round) if call.round else None
    if previous and cause == "reopened":
        reopen(job, previous, verdict.holds, verdict.decision)
        return None
    # Only a change that wastes an approval counts, and a conflict has been counted already.
    was_approved = previous is not None and previous.state == Approval.State.APPROVED
    changes = call.changes + (cause == "changed" and was_approved)
    if changes >= MAX_CHANGES:
        return wording.STALE
    plan = gathering.open_to(call)
    has_a_place = previous or (plan and plan.looking_at)
    if not has_a_place and _queue_is_full(call):
        return wording.too_many_approvals(settings.MAX_OPEN_APPROVALS)

    call.approvals.exclude(state=Approval.State.USED).update(state=Approval.State.CLOSED, chase_at=None)
    shown, salts = dict(vars(effect)), {name: secrets.token_hex(16) for name in digest.salted(effect)}
    approval = Approval(
        tenant_id=call.tenant_id,
        call=call,
        round=call.round + 1,
        plan=plan,
        cause=cause,
        binding=(job.inspection and job.inspection.binding) or job.tool.binding,
        tool_version=shown.pop("tool_version"),
        confinement=job.confinement and asdict(job.confinement),
        escalated_to=previous.escalated_to if previous else {},
        shown=shown | {"salts": salts},
        untrusted=untrusted_values(call, job.tool, effect.arguments, job.facts.run["task"]),
    )
    approval.digest = digest.hash_of(digest.bound(approval.subject, effect, salts))
    if plan:
        gathering.begin(plan, call)
    is_edited = call.edited or cause == "edited"
    put_on_hold(job, approval, verdict.holds, cause, verdict.decision, changes=changes, edited=is_edited)
    return None


def reopen(job: Job, approval: Approval, holds: Sequence[Hold], decision: Decision | None = None) -> None:
    """The digest stands and so do its votes, but they are no longer enough."""
    put_on_hold(job, approval, holds, "reopened", decision)


def put_on_hold(
    job: Job, approval: Approval, holds: Sequence[Hold], cause: str, decision: Decision | None, **fields: Any
) -> None:
    call, now = job.call, timezone.now()
    timed = [hold for hold in holds if hold != HIGH_IMPACT] or holds  # a rule may allow more than the default
    ends = [now + timedelta(seconds=hold.expires) for hold in timed]
    approval.expires_at = min(end for end in (*ends, call.expires_at, call.run.deadline) if end)
    approval.holds = [hold.model_dump(mode="json") for hold in holds]
    approval.state, approval.decided_at = Approval.State.OPEN, None
    approval.chase_at = _first_chase(holds, now)
    approval.save()

    transitions.move(
        call,
        Status.PENDING_APPROVAL,
        events.HELD,
        payloads.held(job, approval, cause, decision),
        round=approval.round,
        holds=approval.holds,
        expires_at=approval.expires_at,
        due_at=approval.expires_at,
        lease="",
        observed=decision.observed_outcome if decision else call.observed,
        **job.decided_on,
        **fields,
    )
    locks.release(call)
    if call.plan_id:
        gathering.move_on(call.plan_id)


def _queue_is_full(call: Call) -> bool:
    Agent.objects.select_for_update(no_key=True).values("id").get(id=call.agent_id)
    waiting = Approval.objects.filter(
        tenant_id=call.tenant_id, state=Approval.State.OPEN, call__agent_id=call.agent_id
    )
    places = waiting.aggregate(alone=Count("id", filter=Q(plan=None)), plans=Count("plan", distinct=True))
    return bool(sum(places.values()) >= settings.MAX_OPEN_APPROVALS)


def _first_chase(holds: Sequence[Hold], now: datetime) -> datetime | None:
    waits = [wait for hold in holds for wait in (hold.remind, hold.escalate and hold.escalate.after) if wait]
    return now + timedelta(seconds=min(waits)) if waits else None
