"""A call as its agent is told of it, whichever way it came in."""

from typing import Any

from django.conf import settings

from dispatch import claims
from dispatch.models import Approval, Call, Status
from dispatch.results import Result

_WAITING = {
    Status.PENDING_APPROVAL: "Not executed yet: this call is waiting for a person to approve it.",
    Status.QUEUED: "Not executed yet: this call is waiting for its turn to run.",
    Status.RUNNING: "This call is still running, and has no result yet.",
}
_PATIENCE = " Do not say that it is done, and do not try to do it another way."
_ERASED = "This call's result has been erased."


def result_of(call: Call) -> Result:
    if call.is_open:
        waiting = _WAITING[Status(call.status)]
        return Result(waiting + _PATIENCE, message=waiting)
    return Result.from_json(call.result) if call.result else Result(_ERASED, message=_ERASED)


def is_claimable(call: Call) -> bool:
    return call.status == Status.QUEUED and call.waiting_for == claims.CLIENT


def review_url(call: Call) -> str:
    return f"{settings.PUBLIC_URL}/approvals/{call.id}"


def call_object(call: Call, *, joined: bool = False) -> dict[str, Any]:
    result = result_of(call)
    error = approval = None
    if call.status == Status.PENDING_APPROVAL:
        error = {"class": "policy", "code": "approval_required", "message": result.message}
        digest = Approval.objects.values_list("digest", flat=True).get(call=call, round=call.round)
        approval = {"url": review_url(call), "digest": digest, "expires_at": call.expires_at}
    elif call.error_code:
        error = {"class": call.error_class, "code": call.error_code, "message": result.message}
    return {
        "id": call.id,
        "provider_id": call.provider_id or None,
        "tool": call.tool,
        "run": call.run.name,
        "status": call.status,
        "content": result.content,
        "data": result.data,
        "attachments": result.attachments,
        "provenance": result.provenance,
        "is_error": call.status != Status.SUCCEEDED,
        "truncated": result.truncated,
        "edited": call.edited,
        "joined": joined,
        "claimable": is_claimable(call),
        "error": error,
        "approval": approval,
    }
