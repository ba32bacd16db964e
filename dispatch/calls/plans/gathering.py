"""From a plan's first hold to its digest. Every function here needs the lock of the plan's run.

Rows take their turns as any calls do, until one is held. Those after it are then looked at early, one at
a time and in order, so that they meet budgets and each other as they will when they run.
"""

from django.utils import timezone

from audit.proof.plans import PlanDigest
from dispatch.models import Approval, Call, Plan
from dispatch.policy.endings import Status
from dispatch.scheduling import predecessors, queue
from dispatch.signals import plan_gathered
from secondkey_common import plain_sql

_IS_LOOKING_AT = "SELECT 1 FROM dispatch_plan WHERE id = %s AND looking_at = %s"


def open_to(call: Call) -> Plan | None:
    """The plan that this call's first round would be part of."""
    if not call.plan_id or call.round:
        return None
    plan = Plan.outline(call.plan_id)
    return plan if plan.gathered_at is None and (call.is_write or not plan.turn_id) else None


def begin(plan: Plan, call: Call) -> None:
    if not plan.looking_at:
        Plan.objects.filter(id=plan.id).update(looking_at=call.id)


def is_looking_at(call: Call) -> bool:
    """It needs no lock: `park_behind` sends round a call whose look fell due since."""
    return bool(call.plan_id and plain_sql.query(_IS_LOOKING_AT, call.plan_id, call.id))


def move_on(plan_id: str) -> None:
    """After a row was held, ended or passed over."""
    plan = Plan.outline(plan_id)
    if plan.looking_at:
        unseen = plan.rows.filter(status=Status.QUEUED, id__gte=plan.looking_at, round=0, passed_over="")
        unseen = unseen.filter(effect="write") if plan.turn_id else unseen
        following = unseen.order_by("id").values_list("id", flat=True).first()
        if following is None:
            _seal(plan)
        elif following != plan.looking_at:
            plain_sql.update(Plan, {"id": plan.id}, looking_at=following)
            queue.wake([following])
    if plan.independent:
        predecessors.wake_next_row(plan)


def digest_of(plan: Plan) -> PlanDigest:
    rows = plan.approvals.order_by("call_id").values_list("call_id", "digest")
    return PlanDigest(plan.tenant_id, plan.id, plan.independent, list(rows))


def _seal(plan: Plan) -> None:
    """A round that was decided meanwhile is left out, and a turn with one held write makes no plan."""
    rounds = list(plan.approvals.filter(state=Approval.State.OPEN).order_by("id").defer("shown"))
    is_a_plan = len(rounds) > bool(plan.turn_id)
    (plan.approvals.exclude(state=Approval.State.OPEN) if is_a_plan else plan.approvals).update(plan=None)
    plan.looking_at, plan.gathered_at = "", timezone.now()
    plan.digest = digest_of(plan).digest if is_a_plan else ""
    plan.save(update_fields=["looking_at", "gathered_at", "digest"])
    if rounds and not plan.run.cancelled_at:
        plan_gathered.send(Plan, plan=plan, rounds=rounds)
