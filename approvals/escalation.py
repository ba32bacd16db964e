"""Reminders and escalation, for approvals that are left waiting. Both count from the start of the round."""

from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from approvals.notifications.outbox import tell
from dispatch import actions as calls
from dispatch import events
from dispatch.models import Approval
from dispatch.policy.endings import Status
from dispatch.policy.terms import Escalation

BATCH = 100


def chase_due() -> None:
    due = Approval.objects.filter(chase_at__lte=timezone.now()).order_by("chase_at")
    for approval_id, call_id in list(due.values_list("id", "call_id")[:BATCH]):
        chase(approval_id, call_id)


@transaction.atomic
def chase(approval_id: int, call_id: str) -> None:
    call, now = calls.lock(call_id), timezone.now()
    approval = Approval.objects.filter(id=approval_id, chase_at__lte=now).first()
    if approval is None:
        return  # another process came first
    is_waiting = call.status == Status.PENDING_APPROVAL and approval.state == Approval.State.OPEN
    if not is_waiting or now >= approval.expires_at:
        Approval.objects.filter(id=approval_id).update(chase_at=None)
        return

    waited = (now - approval.opened_at).total_seconds()
    escalating = {
        name: terms.group for name, terms in _escalations_left(approval).items() if terms.after <= waited
    }
    approval.escalated_to |= escalating
    approval.chase_at = _next_chase(approval, waited)
    approval.save(update_fields=["escalated_to", "chase_at"])
    for group in sorted(set(escalating.values())):
        calls.note(call, events.ESCALATED, events.Escalated(round=approval.round, group=group))
    if not escalating and any(every <= waited for every in _reminders(approval)):
        tell(call, "reminder")


def _escalations_left(approval: Approval) -> dict[str, Escalation]:
    holds = approval.terms
    return {
        hold.name: hold.escalate for hold in holds if hold.escalate and hold.name not in approval.escalated_to
    }


def _reminders(approval: Approval) -> list[float]:
    return [hold.remind for hold in approval.terms if hold.remind]


def _next_chase(approval: Approval, waited: float) -> datetime | None:
    """Reminders that were missed while the gateway was down are not made up for."""
    waits = [terms.after for terms in _escalations_left(approval).values()]
    waits += [(waited // every + 1) * every for every in _reminders(approval)]
    return approval.opened_at + timedelta(seconds=min(waits)) if waits else None
