"""What can withdraw a call's right to run after it was proposed. Checked again just before the effect."""

from django.db.models import Q
from django.utils import timezone

from dispatch import endings
from dispatch.endings import Ending
from dispatch.models import Call, Freeze


def withdrawal(call: Call) -> Ending | None:
    """`call` must carry its key, agent and run as they are now."""
    run, now = call.run, timezone.now()
    if not call.key.is_valid(now):
        return endings.denied("forbidden", "The key that proposed this call is no longer valid.")
    if run.principal_id and not call.agent.may_act_for(run.principal_id):
        return endings.denied("forbidden", "The agent may no longer act for this principal.")
    if run.cancelled_at:
        return endings.RUN_CANCELLED
    if call.expires_at and call.expires_at <= now:
        return endings.EXPIRED
    if run.deadline and run.deadline <= now:
        return endings.denied("deadline_exceeded", "The run's deadline has passed.")
    if freeze_on(call):
        return endings.denied("frozen", "An operator has frozen calls like this one. Do not retry.")
    return None


def freeze_on(call: Call) -> Freeze | None:
    covers = Q(scope=Freeze.Scope.AGENT, target=call.agent.name) | Q(
        scope=Freeze.Scope.TOOL, target=call.tool
    )
    if call.is_write:
        covers |= Q(scope=Freeze.Scope.WRITES)
    return Freeze.objects.filter(covers, tenant_id=call.tenant_id).first()
