"""A call as its agent is told of it, whichever way it came in."""

from dataclasses import replace
from typing import Any

from django.conf import settings

from dispatch.calls.repeats import NOT_RUN_AGAIN, Joined
from dispatch.kinds.results import Result
from dispatch.models import Approval, Call
from dispatch.oauth.addresses import link_url
from dispatch.policy.endings import CONNECTION_REQUIRED, Status

_WAITING = {
    Status.PENDING_APPROVAL: "Not executed yet: this call is waiting for a person to approve it.",
    Status.QUEUED: "Not executed yet: this call is waiting for its turn to run.",
    Status.RUNNING: "This call is still running, and has no result yet.",
}
_PATIENCE = " Do not say that it is done, and do not try to do it another way."
_ERASED = "This call's result has been erased."


def result_of(call: Call, joined: Joined | None = None) -> Result:
    if joined == Joined.COPY:
        result = result_of(call)
        return replace(result, content=f"{NOT_RUN_AGAIN}\n\n{result.content}")
    if call.is_open:
        waiting = _WAITING[call.reported_status]
        return Result(waiting + _PATIENCE, message=waiting)
    return Result.from_json(call.result) if call.result else Result(_ERASED, message=_ERASED)


def review_url(call: Call) -> str:
    return (call.upstream_approval or {}).get("url") or f"{settings.PUBLIC_URL}/approvals/{call.id}"


def connect_url(call: Call) -> str | None:
    """For the application. A tool may fail with any code, but not with this class."""
    return (
        link_url(call.id) if (call.error_class, call.error_code) == ("policy", CONNECTION_REQUIRED) else None
    )


def call_object(call: Call, *, joined: Joined | None = None) -> dict[str, Any]:
    result = result_of(call, joined)
    error = approval = None
    if call.reported_status == Status.PENDING_APPROVAL:
        error = {"class": "policy", "code": "approval_required", "message": result.message}
        approval = call.upstream_approval or _approval(call)
    elif call.error_code:
        error = {"class": call.error_class, "code": call.error_code, "message": result.message}
    return {
        "id": call.id,
        "provider_id": call.provider_id or None,
        "tool": call.tool,
        "run": call.run.name,
        "status": call.reported_status,
        "content": result.content,
        "data": result.data,
        "attachments": result.attachments,
        "provenance": result.provenance,
        "is_error": call.status != Status.SUCCEEDED,
        "truncated": result.truncated,
        "emulated": result.emulated,
        "edited": call.edited,
        "joined": joined is not None,
        "claimable": call.is_claimable,
        "error": error,
        "approval": approval,
        "connect_url": connect_url(call),
    }


def _approval(call: Call) -> dict[str, Any]:
    digest = Approval.objects.values_list("digest", flat=True).get(call=call, round=call.round)
    return {"url": review_url(call), "digest": digest, "expires_at": call.expires_at}
