"""The gate: load the state, ask the judge, and commit what it says, all in one transaction."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.utils import timezone

from dispatch import events, transitions
from dispatch.calls import admission, edits, finishing, loading, meters, payloads, rounds
from dispatch.calls.job import Job, circumstances, with_unvouched
from dispatch.calls.loading import Overview
from dispatch.calls.proposals import work_ahead
from dispatch.models import CLIENT, Approval
from dispatch.policy.budgets import MEASURED
from dispatch.policy.effect import Effect
from dispatch.policy.endings import Ending, Status
from dispatch.policy.judge import AskReviewers, Deny, NeedsInspection, Start, judge
from dispatch.policy.state import Standing, State
from dispatch.scheduling import leases, locks, queue
from dispatch.transitions import Overtaken
from dispatch.vouching.ledger import enter_start
from dispatch.vouching.stored import StoredLedger

# How long a call to an external tool that needed no approval waits to be claimed.
CLAIM_WITHIN = timedelta(hours=1)


def pass_through(
    job: Job,
    effect: Effect | None,
    seen: Overview,
    *,
    fault: Ending | None = None,
    refusal: Ending | None = None,
    claimant: str = "",
    may_start: bool = True,
) -> Start | None:
    """Leave the call ended, held, queued or running. The caller holds its run's lock."""
    state = replace(loading.state_of(job, effect, seen), fault=fault, refusal=refusal)
    verdict = judge(job.tool.policy, job.facts, effect, state)
    if isinstance(verdict, Deny):
        refuse(job, verdict)
        return None
    meters.reserve(job.call, job.tool.budgets, verdict.charges, state.reserved)
    if isinstance(verdict, NeedsInspection):
        transitions.update(job.call, holds=[hold.model_dump(mode="json") for hold in verdict.holds])
    elif isinstance(verdict, AskReviewers):
        if ending := rounds.ask(job, verdict):
            refuse(job, Deny(ending, verdict.decision))
    elif job.tool.kind.runs_in_client and not claimant:
        transitions.update(job.call, expires_at=job.call.expires_at or timezone.now() + CLAIM_WITHIN)
        locks.park(job.call, CLIENT, until=job.call.expires_at)
    elif may_start:
        _start(job, verdict, claimant)
        return verdict
    return None


def enter(job: Job, *, claimant: str = "", may_start: bool = True) -> tuple[Job, Start | None]:
    """The last decision on a queued call that is ready to run, with everything read afresh.

    Without `may_start` it can be held or refused, and otherwise stays as it was.
    """
    declined = job.inspection and job.inspection.refusal
    refusal = Ending(Status.FAILED, "tool", declined["code"][:64], declined["message"]) if declined else None
    work_ahead(job.tool, job.facts, job.secrets)
    with transaction.atomic():
        job, seen = read_afresh(job)
        if seen is None:
            return job, None
        start = pass_through(job, job.effect, seen, refusal=refusal, claimant=claimant, may_start=may_start)
        return job, start


def read_afresh(job: Job) -> tuple[Job, Overview | None]:
    """Lock the call. With no overview, it has been sent to start again under a new catalog."""
    call, fresh = job.call, transitions.lock(job.call.id)
    if (fresh.status, fresh.lease) != (Status.QUEUED, call.lease):
        raise Overtaken(call.id)
    call.run, call.agent, call.key = fresh.run, fresh.agent, fresh.key
    seen = loading.overview(call, effect=job.tool.config.effect, limits=() if call.round else MEASURED)
    if seen.catalog_id != job.tool.catalog.id:
        leases.give_up(call)
        queue.nudge(call.id)
        return job, None
    facts = replace(job.facts, **circumstances(call.agent, call.run))
    return replace(job, facts=with_unvouched(facts, job.tool, call.run)), seen


def screen(job: Job, standing: Standing, *, fault: Ending | None = None) -> Deny | None:
    """Whether it would be denied whatever an inspection found. Nothing is locked or written."""
    fault = fault or admission.misfit(job.tool, job.facts.args)
    refusal = None if fault else admission.unusable(job.tool, job.facts)
    # With no budgets, since only the last decision has their usage.
    rules = replace(job.tool.policy, budgets=())
    state = State(standing=standing, fault=fault, refusal=refusal, holds=job.call.holds_met)
    verdict = judge(rules, job.facts, None, state)
    return verdict if isinstance(verdict, Deny) else None


def refuse(job: Job, denial: Deny) -> None:
    if not edits.undo(job, denial.ending):
        finishing.finish(job, denial.ending, denial.decision)


def _start(job: Job, start: Start, claimant: str) -> None:
    call = job.call
    fields: dict[str, Any] = {"lease": call.lease or leases.new_token(), "due_at": leases.expiry()}
    if claimant:  # no thread stays to renew the lease, so it runs out when the tool's time does
        due_at = timezone.now() + timedelta(seconds=job.tool.config.timeout)
        fields = {"lease": CLIENT, "due_at": due_at, "claimant": claimant}
    transitions.move(
        call,
        Status.RUNNING,
        events.STARTED,
        payloads.started(job, start),
        attempts=call.attempts + 1,
        observed=start.decision.observed_outcome,
        **job.decided_on,
        **fields,
    )
    if job.tool.catalog.keeps_ledger:
        is_reviewed = bool(start.digest) and call.approvals.get(round=call.round).was_reviewed_alone
        ledger = StoredLedger(call.run)
        enter_start(ledger, call.id, job.tool, job.facts.args, call.run.labels, is_reviewed=is_reviewed)
    if start.digest:
        holds = [hold.model_dump(mode="json") for hold in start.holds]
        call.approvals.filter(round=call.round).update(state=Approval.State.USED, holds=holds)
