"""A plan calls people to its review once, however many rows it has."""

from collections import Counter
from typing import Any

from django.db.models import Q

from dispatch.api.plans import review_url
from dispatch.catalog.schema.notifications import Channel, Webhook
from dispatch.models import Approval, Call, Plan
from dispatch.policy.endings import OPEN, Status
from dispatch.values.strict import canonical
from secondkey_common import plain_sql

ASKS_FOR_A_VOTE = ("held", "reminder", "escalated")
# A vote on a plan asks these for each row, while it holds the lock.
_OTHERS_WAIT = "SELECT 1 FROM dispatch_approval WHERE plan_id = %s AND state = 'open' AND id <> %s LIMIT 1"
_DIGEST = "SELECT digest FROM dispatch_plan WHERE id = %s"
_IN_A_PLAN = "SELECT 1 FROM dispatch_approval WHERE call_id = %s AND round = %s AND plan_id IS NOT NULL"


def is_told_with_its_plan(call: Call) -> bool:
    return bool(call.plan_id and plain_sql.query(_IN_A_PLAN, call.id, call.round))


def one_of_each_sort(rounds: list[Approval]) -> list[Approval]:
    """Who is told depends only on a row's tool and its holds."""
    tools = dict(Call.objects.filter(id__in=[each.call_id for each in rounds]).values_list("id", "tool"))
    firsts: dict[tuple[str, str], Approval] = {}
    for each in rounds:
        firsts.setdefault((tools[each.call_id], canonical(each.holds)), each)
    return list(firsts.values())


def speaks_for_plan(approval: Approval, event: str, destination: Channel | Webhook) -> bool:
    """Of the rows that wait alike, the first asks for votes. People hear of a decision with the last."""
    if event in ASKS_FOR_A_VOTE:
        waiting = Approval.objects.filter(plan=approval.plan_id, state=Approval.State.OPEN)
        alike = waiting.filter(call__tool=approval.call.tool, holds=approval.holds)
        return not alike.filter(id__lt=approval.id).exists()
    return event != "decided" or isinstance(destination, Webhook) or _is_last(approval)


def _is_last(approval: Approval) -> bool:
    return not plain_sql.query(_OTHERS_WAIT, approval.plan_id, approval.id)


def held_next_in_turn(ended: Call) -> Call | None:
    """A program that votes on a turn's writes one by one is told of each as the one before it succeeds."""
    if not (ended.plan_id and ended.turn_id and ended.is_write and ended.status == Status.SUCCEEDED):
        return None
    writes = Call.objects.filter(plan=ended.plan_id, status__in=OPEN, effect="write")
    first = writes.order_by("id").first()
    is_held = first and first.status == Status.PENDING_APPROVAL and not Plan.outline(ended.plan_id).looking_at
    return first if is_held else None


def describe(approval: Approval, event: str, outcome: str | None) -> dict[str, Any]:
    """The title is left out: it is the agent's words, and would pass here for the gateway's."""
    plan_id = approval.plan_id or ""
    ((digest,),) = plain_sql.query(_DIGEST, plan_id)
    described: dict[str, Any] = {"id": plan_id, "url": review_url(plan_id), "digest": digest}
    rounds = Approval.objects.order_by("id")
    if event in ASKS_FOR_A_VOTE:
        waiting = rounds.filter(plan=plan_id, state=Approval.State.OPEN)
        tools = dict(waiting.values_list("call_id", "call__tool"))
        described |= {"calls": list(tools), "tools": dict(Counter(tools.values()))}
    elif outcome and _is_last(approval):
        approved = Q(state__in=(Approval.State.APPROVED, Approval.State.USED))
        alike = rounds.filter(approved if outcome == "approved" else Q(call__status=outcome), plan=plan_id)
        described["tools"] = dict(Counter(alike.values_list("call__tool", flat=True)))
    return described
