"""Handing an `external` call to its agent, once, and taking its report."""

import hmac
import secrets
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.vault import keyed_hash
from dispatch import transitions
from dispatch.calls import finishing, loading, outcomes, pipeline
from dispatch.calls.job import Job
from dispatch.catalog.in_force import Tool
from dispatch.catalog.kind import Failure, Inspection, Success
from dispatch.kinds.failed_when import judged
from dispatch.models import CLIENT, Call
from dispatch.policy import judge
from dispatch.policy.endings import Status
from dispatch.policy.wording import SUPERSEDED
from dispatch.values.strict import canonical
from secondkey_common.errors import Forbidden, Outdated, TryLater


def still_standing(earlier: list[Call], tool: Tool, preview: Inspection | None, *, actor: str) -> list[Call]:
    """Of the calls that a repeat could join. One whose preview is out of date is withdrawn.

    A hook's call that was claimed may never be reported, so it stands for no other.
    """
    shown, standing = preview and canonical(preview.to_store()), []
    for call in earlier:
        is_unclaimed = call.status in (Status.QUEUED, Status.PENDING_APPROVAL)
        if is_unclaimed and shown != (call.inspection and canonical(call.inspection)):
            finishing.end(transitions.lock(call.id), SUPERSEDED, actor=actor)
        elif is_unclaimed or call.status == Status.REJECTED or not tool.is_hook:
            standing.append(call)
    return standing


def claim(call: Call, idempotency_key: str) -> dict[str, Any]:
    """Pass the gate now, and give out what was approved: to one claimant, who may ask again with its key."""
    claimant = keyed_hash("claimant", call.id, idempotency_key or secrets.token_hex(16))
    started = pipeline.advance(call.id, claimant=claimant) if call.is_claimable else None
    if started is None or started.claimant != claimant:
        started = _claimed_before(call.id, claimant, may_retry=bool(idempotency_key))
    job = Job.as_decided(started)
    if job.tool.is_hook and not set(job.tool.config.labels) <= set(started.run.labels):
        finishing.label_early(job)
    return {
        "claim": _token(started),
        "arguments": job.facts.args,
        "principal": started.principal,
        "idempotency_key": job.idempotency_key,
        "timeout": job.tool.config.timeout,
    }


@transaction.atomic
def _claimed_before(call_id: str, claimant: str, *, may_retry: bool) -> Call:
    """The answer to a claim was lost, so the function has not run. It still may, even if its time ran out."""
    call = transitions.lock(call_id)
    if may_retry and call.status == Status.QUEUED and call.lease:
        raise TryLater("This call is being decided, perhaps for your own earlier request.", seconds=1)
    if call.claimant != claimant or call.status not in (Status.RUNNING, Status.UNKNOWN):
        raise Outdated("This call is not waiting to be claimed. Get it again to see how it stands.")
    job = Job.as_decided(call)
    if withdrawal := judge.withdrawal(loading.overview(call).standing):
        # Another request with this key may have had its answer, so "not run" is not certain.
        raise Outdated(f"This call was claimed, and may no longer run. {withdrawal.message}")
    if call.lease == CLIENT:
        transitions.update(call, due_at=timezone.now() + timedelta(seconds=job.tool.config.timeout))
    return call


@transaction.atomic
def report(call: Call, token: str, reported: Success | Failure) -> Call:
    """Reporting twice is harmless. A report that comes after the timeout settles an `unknown` write."""
    call = transitions.lock(call.id)
    if not hmac.compare_digest(token.encode(), _token(call).encode()):
        raise Forbidden("That is not the claim that this call was given out under.")
    job = Job.as_decided(call)
    outcome = judged(reported, job.tool.kind, job.facts.variables)
    is_certain = not isinstance(outcome, Failure) or outcome.no_effect
    if call.status == Status.RUNNING or (call.status in (Status.UNKNOWN, Status.UNREPORTED) and is_certain):
        job.trace.timings["run_ms"] = (timezone.now() - call.changed_at).total_seconds() * 1000
        outcomes.conclude(job, outcome)
    elif is_certain:
        finishing.note_if_contradicted(call, succeeded=isinstance(outcome, Success))
    return call


def _token(call: Call) -> str:
    return keyed_hash("claim", call.id)
