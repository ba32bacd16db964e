"""Checking, as its page is opened, that a preview is still of the resource as it is."""

from django.db import transaction

from accounts.models import User
from approvals import access
from approvals.edits import latest_once
from approvals.summary import CallSummary
from dispatch import actions as calls
from dispatch.models import Approval
from dispatch.policy.endings import Status
from secondkey_common.errors import Forbidden

# A slower answer reaches the page once it is open.
PATIENCE_SECONDS = 1.5


def check(user: User, approval: Approval) -> None:
    if standing_of(approval) in ("", "tried"):
        return
    with transaction.atomic():
        call = calls.lock(approval.call_id)
        if call.status != Status.PENDING_APPROVAL:
            return
        calls.look_again(call)
    latest_once(user, call.id, _is_answered, PATIENCE_SECONDS)


def preview_again(user: User, call_id: str) -> None:
    """At a reviewer's word, since it repeats a trial. It opens a new round."""
    approval = access.access_approval(user, call_id)
    if reason := access.why_cannot_vote(user, approval):
        raise Forbidden(reason)
    if standing_of(approval) in ("moved", "tried"):
        calls.hold_again(approval, actor=user.actor)
        latest_once(user, call_id, _is_answered, PATIENCE_SECONDS)


def standing_of(approval: Approval) -> str:
    """current, moved, checking, unchecked, or tried: only a new trial could tell. Empty if none applies."""
    tool, look = CallSummary(approval.call).tool, approval.call.second_look or {}
    if approval.state != Approval.State.OPEN or not (tool and tool.kind.inspects):
        return ""
    if tool.kind.inspects_by_trial:
        return "tried"
    if not look:
        return "checking"
    return "current" if look.get("round") != approval.round else str(look["standing"])


def _is_answered(approval: Approval) -> bool:
    is_back = approval.call.status != Status.QUEUED
    return is_back and standing_of(approval) != "checking"
