"""Loading plans for a user."""

from django.db.models import QuerySet

from accounts.models import User
from dispatch.models import Approval, Plan
from secondkey_common.errors import NotFound


def is_plan_id(id: str) -> bool:
    return id.startswith("plan_")


def access_plan(user: User, plan_id: str) -> Plan:
    """One that has been, or is being, put to reviewers."""
    plans = Plan.objects.filter(tenant_id=user.tenant_id).exclude(digest="", looking_at="")
    if plan := plans.filter(id=plan_id.replace("\0", "?")).select_related("run__agent").first():
        return plan
    raise NotFound("No plan with that id has been held for approval.")


def rounds_of(plan: Plan) -> QuerySet[Approval]:
    """Those under its digest, in whatever state, in the plan's order."""
    rounds = plan.approvals.order_by("call_id")
    return rounds.select_related("call__run", "call__agent").prefetch_related("votes__user")
