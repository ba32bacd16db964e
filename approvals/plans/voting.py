"""One vote on a plan's digest. It is cast on each row as a vote on that row alone would be, all or none.

The rows are read and checked with no lock, since on SQLite every other writer waits for a transaction.
The vote is then written only if none of them has changed meanwhile.
"""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from django.db import transaction
from django.utils import timezone

from accounts.interventions import Custody
from accounts.models import User
from approvals import access, actions, events, masking
from approvals.actions import Ballot
from approvals.plans.access import access_plan, rounds_of
from audit.log import record
from audit.proof.plans import PlanDigest
from dispatch import actions as calls
from dispatch.calls import runs
from dispatch.calls.plans.gathering import digest_of
from dispatch.models import Approval, Plan
from dispatch.policy import quorum
from dispatch.policy.endings import Status
from dispatch.scheduling import predecessors
from dispatch.values.paths import shorten
from secondkey_common.errors import Forbidden, Outdated, Refusal

NOT_WAITING = "No call of this plan is waiting for votes any more."
_NEVER_TO_RUN = (Status.REJECTED, Status.CANCELLED, Status.EXPIRED, Status.DENIED, Status.STALE)
MOST_TRIES = 5


class _Vote(NamedTuple):
    approvals: list[Ballot]
    rejections: list[Ballot]
    told: events.PlanVote


def approve(
    user: User,
    plan_id: str,
    *,
    digest: str,
    exclude: Collection[str] = (),
    only: Collection[str] | None = None,
    comment: str = "",
    confirmation: str = "",
) -> Plan:
    """Reject the rows in `exclude`, and fill a seat on each other row where this user has one.

    A page gives the rows that it showed as ticked in `only`, since the user may have gained a seat since.
    """

    def weigh(plan: Plan, bound: PlanDigest) -> _Vote:
        rounds = _with_a_say(user, plan)
        unticked = _unticked(user, plan, set(exclude))
        left_out = {each.call_id for each in unticked}
        left_out.update(predecessors.rows_that_need(plan.id, left_out))
        ticked = [
            each for each in rounds if each.call_id not in left_out and not access.has_approved(user, each)
        ]
        ticked = ticked if only is None else [each for each in ticked if each.call_id in only]
        if not (ticked or unticked):
            raise Outdated("You have already approved this. Each reviewer has one vote.")
        phrase = confirmation_phrase(ticked)
        # What was typed for the rows as they were shown also does for those that an untick has left.
        if phrase and not set(phrase.split()) <= set(confirmation.split()):
            raise Refusal(f"Type {phrase} to confirm this approval.")
        approvals = [
            actions.ballot_for(
                user,
                each,
                comment=comment,
                confirmation=each.call.tool if each.call.tool in confirmation.split() else "",
                place=bound.place_of(each.call_id),
            )
            for each in ticked
        ]
        told = events.PlanVote(approve=True, rows=len(ticked), excluded=[each.call_id for each in unticked])
        return _Vote(approvals, _against(user, bound, unticked, ""), told)

    return _cast(user, plan_id, digest, weigh)


def reject(user: User, plan_id: str, *, digest: str, reason: str = "") -> Plan:
    """Every row that this user may reject."""

    def weigh(plan: Plan, bound: PlanDigest) -> _Vote:
        rejections = _against(user, bound, _with_a_say(user, plan), reason)
        return _Vote([], rejections, {"approve": False, "rows": len(rejections), "excluded": []})

    return _cast(user, plan_id, digest, weigh)


def reveal(user: User, plan_id: str) -> Plan:
    """Each row that has anything masked, with a record on each."""
    plan = access_plan(user, plan_id)
    for each in _with_a_say(user, plan):
        if masking.shown_to(user, each)[1] and not masking.has_revealed(user, each):
            with suppress(Outdated):  # it was decided meanwhile
                actions.reveal(user, each.call_id)
    return plan


def confirmation_phrase(rounds: Iterable[Approval]) -> str:
    asking = (each for each in rounds if "confirmation" in quorum.requirements(each.terms))
    return " ".join(sorted({access.confirmation_phrase(each) for each in asking}))


def _cast(user: User, plan_id: str, digest: str, weigh: Callable[[Plan, PlanDigest], _Vote]) -> Plan:
    for _ in range(MOST_TRIES):
        plan, bound = _as_shown(user, plan_id, digest)
        before = _standing(plan)
        vote = weigh(plan, bound)
        with transaction.atomic():
            calls.lock_plan(plan.id)
            if _standing(plan) == before:
                actions.refuse_if_frozen([each.call for each in vote.approvals])
                actions.cast_against(vote.rejections)
                actions.cast_for(vote.approvals)
                _record(user, plan, vote.told)
                return plan
    raise Outdated("This plan's calls keep changing, and your vote was not cast. Look at the plan again.")


def _standing(plan: Plan) -> list[tuple[Any, ...]]:
    """All that a vote rests on and that can change, of the rounds that wait."""
    rounds = plan.approvals.filter(state=Approval.State.OPEN, expires_at__gt=timezone.now())
    fields = ("id", "holds", "escalated_to", "expires_at", "call__status", "votes__id", "votes__cast_at")
    return list(rounds.order_by("id", "votes__id").values_list(*fields))


def _as_shown(user: User, plan_id: str, digest: str) -> tuple[Plan, PlanDigest]:
    """The digest is made afresh from the rounds, so a vote reaches none that it does not cover."""
    plan = access_plan(user, plan_id)
    if plan.looking_at:
        raise Outdated("This plan's calls are still being inspected. Look at it again shortly.")
    bound = digest_of(plan)
    if not digest == plan.digest == bound.digest:
        raise Outdated("This is not what is waiting now. Look at the plan again.")
    return plan, bound


def _waiting(plan: Plan) -> list[Approval]:
    rounds = rounds_of(plan).filter(state=Approval.State.OPEN)
    for each in rounds:
        each.call.plan = plan
    return [each for each in rounds if _is_waiting(each)]


def _is_waiting(approval: Approval) -> bool:
    is_open = approval.state == Approval.State.OPEN and approval.expires_at > timezone.now()
    return is_open and approval.call.status == Status.PENDING_APPROVAL


def _with_a_say(user: User, plan: Plan) -> list[Approval]:
    if not (waiting := _waiting(plan)):
        raise Outdated(NOT_WAITING)
    rounds = [each for each in waiting if not access.why_no_seat(user, each)]
    if reason := access.why_cannot_vote(user, (rounds or waiting)[0]):
        raise Forbidden(reason)
    return rounds


def _unticked(user: User, plan: Plan, call_ids: set[str]) -> list[Approval]:
    """An untick that cannot be honoured refuses the whole vote, since its row might then run."""
    rounds = [each for each in rounds_of(plan) if each.call_id in call_ids] if call_ids else []
    if strays := call_ids - {each.call_id for each in rounds}:
        raise Refusal(f"{shorten(min(strays))!a} is not among the calls under this plan's digest.")
    rounds = [each for each in rounds if each.call.status not in _NEVER_TO_RUN]
    for each in rounds:
        if not _is_waiting(each):
            raise Outdated(f"{each.call_id} no longer waits in this plan, so it cannot be left out.")
        if reason := access.why_no_seat(user, each):
            raise Forbidden(f"You may not leave out {each.call_id}. {reason}")
    return rounds


def _against(user: User, bound: PlanDigest, rounds: list[Approval], reason: str) -> list[Ballot]:
    return [actions.ballot_against(user, each, reason, bound.place_of(each.call_id)) for each in rounds]


def _record(user: User, plan: Plan, vote: events.PlanVote) -> None:
    run, marks = runs.identity(plan.run), Custody.of(user).for_the_record
    payload = events.PlanVoted(**run, plan=plan.id, digest=plan.digest, user=user.name, **vote, **marks)
    record(events.PLAN_VOTED, plan.tenant_id, user.actor, payload)
