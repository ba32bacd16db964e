"""The last decision. One transaction reads everything afresh, and then starts the call or holds it."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from audit.events import Kind
from dispatch import budgets, claims, grants, leases, policy, queue, quorum, rounds, transitions
from dispatch.config.policy import Budget
from dispatch.endings import Ending
from dispatch.facts import facts_now
from dispatch.models import Approval, Call, Status
from dispatch.policy import Hold
from dispatch.standing import standing_of
from dispatch.transitions import Overtaken
from dispatch.work import Work

UNKNOWN_WRITE = "unknown:"
# How long a call to an external tool that needed no approval waits to be claimed.
CLAIM_WITHIN = timedelta(hours=1)


@transaction.atomic
def enter(work: Work, *, for_client: bool = False) -> Ending | None:
    """Leave the call running, held or waiting; or say why it must end."""
    call = work.call
    fresh = transitions.lock(call.id)
    if (fresh.status, fresh.lease) != (Status.QUEUED, call.lease):
        raise Overtaken(call.id)
    call.run, call.agent, call.key = fresh.run, fresh.agent, fresh.key
    standing = standing_of(call)
    if standing.catalog_id != work.catalog.id:
        leases.give_up(call)
        queue.nudge(call.id)  # start again under the new catalog
        return None
    if standing.withdrawal:
        return standing.withdrawal
    if not call.round and (used_up := budgets.over_own_limit(call.run, budgets.MEASURED)):
        return used_up
    call.facts = facts_now(call.agent, call.run)
    work.decision = policy.decide(work.tool, work.variables)
    return _act_on_decision(work, work.tool.budgets, for_client=for_client, again=True)


def enter_at_intake(work: Work) -> Ending | None:
    """For a call with no inspection, whose intake has just checked and decided it in this transaction."""
    remaining = [budget for budget in work.tool.budgets if budgets.waits_for_gate(budget)]
    return _act_on_decision(work, remaining, for_client=False, again=False)


def _act_on_decision(work: Work, to_reserve: list[Budget], *, for_client: bool, again: bool) -> Ending | None:
    call, decision = work.call, work.decision
    assert decision
    if decision.denial:
        return decision.denial
    if refusal := call.inspection and call.inspection["refusal"]:
        return Ending(Status.FAILED, "tool", str(refusal["code"])[:64], str(refusal["message"]))
    over_budget = budgets.reserve(call, to_reserve, work.variables, again=again)
    if isinstance(over_budget, Ending):
        return over_budget

    waived = grants.waived_holds(work, decision.holds)
    holds = [Hold.model_validate(hold) for hold in call.holds]
    for hold in [*decision.holds, *over_budget, *_holds_for_unknown_writes(call)]:
        if hold not in holds and hold.name not in waived:
            holds.append(hold)
    if holds:
        return _pass_review(work, holds, for_client)
    _start(work, for_client, {"grants": waived})
    return None


def _pass_review(work: Work, holds: list[Hold], for_client: bool) -> Ending | None:
    call = work.call
    approval = call.approvals.filter(round=call.round).first() if call.round else None
    if approval is None:
        return rounds.open_round(work, holds, "held")
    if approval.state == Approval.State.EDITING:
        return rounds.open_round(work, holds, "edited")
    if approval.state != Approval.State.APPROVED or not rounds.still_shows(work, approval):
        return rounds.open_round(work, holds, "changed")
    if any(hold.name.startswith(UNKNOWN_WRITE) and hold not in quorum.holds_of(approval) for hold in holds):
        return rounds.open_round(work, holds, "held")  # those who voted did not know of it

    approval.holds = [hold.model_dump(mode="json") for hold in holds]
    votes = quorum.tally(approval, call.run.principal_id)
    if not votes.is_met:
        rounds.reopen(work, approval, holds)
        return None
    _start(
        work, for_client, {"digest": approval.digest, "approvers": [user.name for user in votes.approvers]}
    )
    if call.status == Status.RUNNING:
        approval.state = Approval.State.USED
        approval.save(update_fields=["state", "holds"])
    return None


def _holds_for_unknown_writes(call: Call) -> list[Hold]:
    if not (call.is_write and call.inspection):
        return []
    unknown = Call.objects.filter(
        tenant_id=call.tenant_id, status=Status.UNKNOWN, resource_key=call.resource_key
    )
    message = "An earlier write to this resource may or may not have happened."
    return [
        Hold(name=UNKNOWN_WRITE + call_id, message=message)
        for call_id in unknown.values_list("id", flat=True)
    ]


def _start(work: Work, for_client: bool, authority: dict[str, object]) -> None:
    call, now = work.call, timezone.now()
    if work.tool.kind.runs_in_client and not for_client:
        transitions.update(call, expires_at=call.expires_at or now + CLAIM_WITHIN)
        claims.park(call, claims.CLIENT, until=call.expires_at)
        return
    fields = {**work.decided_on(), "lease": call.lease or leases.new_token(), "due_at": leases.expiry()}
    if work.tool.kind.runs_in_client:
        # No thread stays to renew the lease, so it runs out when the tool's time does.
        fields.update(lease=claims.CLIENT, due_at=now + timedelta(seconds=work.tool.config.timeout))
    payload = {**work.evidence(), **authority, "attempt": call.attempts + 1}
    transitions.move(call, Status.RUNNING, Kind.CALL_STARTED, payload, attempts=call.attempts + 1, **fields)
