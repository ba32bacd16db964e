"""What a notification says about a call. It is taken from the call's events, which are already redacted."""

from typing import Any

from django.conf import settings

from audit.events import Kind
from audit.trace import events_of
from dispatch.models import Approval, Call
from dispatch.policy import quorum
from dispatch.policy.endings import Status
from dispatch.values.redaction import Redactor
from secondkey_common import plain_sql

LONGEST_SUMMARY = 300
_VOTES = """
    SELECT voter.name, vote.approve FROM dispatch_vote vote
    JOIN accounts_user voter ON voter.id = vote.user_id
    WHERE vote.approval_id = %s ORDER BY vote.id
"""


def latest_approval(call: Call) -> Approval | None:
    if not call.round:
        return None
    if approval := plain_sql.select_one(Approval, "call_id = %s AND round = %s", call.id, call.round):
        approval.call = call
    return approval


def seats_concerned(call: Call, approval: Approval | None) -> list[quorum.Seat]:
    """While the call waits, the seats that are still empty. Afterwards, all of them."""
    if approval is None:
        return []
    if call.status != Status.PENDING_APPROVAL:
        return approval.seats
    return [seat for seat, user in approval.tally().seats if user is None]


def describe(call: Call, approval: Approval | None, seats: list[quorum.Seat]) -> dict[str, Any]:
    """Arguments and results are left out. Whoever may see them follows the link, or asks the API."""
    redactor, is_waiting = Redactor(), call.status == Status.PENDING_APPROVAL
    data: dict[str, Any] = {
        "tenant": call.tenant_id,
        "call": call.id,
        "status": str(call.status),
        "tool": redactor.text(call.tool),
        "effect": call.effect,
        "agent": call.agent.name,
        "principal": redactor.text(call.run.principal_id) or None,
        "run": redactor.text(call.run.name),
        "summary": _summary(call),
        "url": f"{settings.PUBLIC_URL}/{'approvals' if is_waiting else 'calls'}/{call.id}",
        "error": {"class": call.error_class, "code": call.error_code} if call.error_code else None,
        "approval": None,
    }
    if approval:
        votes = plain_sql.query(_VOTES, approval.id)
        data["approval"] = {
            "round": approval.round,
            "cause": approval.cause,
            "digest": approval.digest,
            "holds": [hold["name"] for hold in approval.holds],
            "waiting_for": [seat.label for seat in seats] if is_waiting else [],
            "votes": [{"user": name, "approve": bool(approve)} for name, approve in votes],
            "expires_at": approval.expires_at.isoformat(),
        }
    return data


def _summary(call: Call) -> str | None:
    decided = (Kind.CALL_HELD, Kind.CALL_STARTED, Kind.CALL_FINISHED)
    for event in reversed(events_of(call.tenant_id, call.id)):
        if event["kind"] in decided and (preview := (event["payload"] or {}).get("preview")):
            summary = str(preview.get("summary") or "")
            return summary[:LONGEST_SUMMARY] + "…" * (len(summary) > LONGEST_SUMMARY) or None
    return None
