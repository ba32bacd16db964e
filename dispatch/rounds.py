"""Putting a call to reviewers. Each round shows one thing, under one digest."""

from dataclasses import asdict, replace
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from accounts.models import Agent
from audit.events import Kind
from dispatch import budgets, claims, endings, quorum, transitions
from dispatch.digest import SALTED, Shown, digest_of, preview_of
from dispatch.endings import Ending
from dispatch.models import Approval, Call, Status
from dispatch.policy import Hold
from dispatch.provenance import untrusted_values
from dispatch.values.strict import canonical, sanitize
from dispatch.work import Work, redacted_preview

MAX_CHANGES = 3


def open_round(work: Work, holds: list[Hold], cause: str) -> Ending | None:
    call = work.call
    previous = call.approvals.filter(round=call.round).first()
    # A conflict has already been counted as a change.
    changes = call.changes + (cause == "changed" and getattr(previous, "state", "") != Approval.State.USED)
    if changes >= MAX_CHANGES:
        return endings.STALE
    if previous is None and _queue_is_full(call):
        limit = settings.MAX_OPEN_APPROVALS
        message = f"This agent already has {limit} open approvals (SECONDKEY_MAX_OPEN_APPROVALS)."
        return endings.denied("too_many_approvals", message)

    shown = _shown_now(work)
    call.approvals.exclude(state=Approval.State.USED).update(state=Approval.State.CLOSED, chase_at=None)
    approval = Approval(
        tenant_id=call.tenant_id,
        call=call,
        round=call.round + 1,
        cause=cause,
        digest=digest_of(shown.bound(call, call.round + 1, work.tool_version)),
        binding=work.tool.binding,
        tool_version=work.tool_version,
        confinement=work.confinement and asdict(work.confinement),
        escalated_to=previous.escalated_to if previous else {},
        shown=asdict(shown),
        untrusted=untrusted_values(call, shown.arguments),
    )
    _hold(work, approval, holds, cause, changes=changes, edited=call.edited or cause == "edited")
    return None


def reopen(work: Work, approval: Approval, holds: list[Hold]) -> None:
    """The digest stands and so do its votes, but they are no longer enough."""
    _hold(work, approval, holds, "reopened")


def still_shows(work: Work, approval: Approval) -> bool:
    """Whether what would run now is what this round showed."""
    shown = replace(_shown_now(work), salts=Shown.of(approval).salts)
    return digest_of(shown.bound(work.call, approval.round, work.tool_version)) == approval.digest


def undo_edit(work: Work, ending: Ending) -> bool:
    """If it is a reviewer's edit that was refused, put the call back as it was, and tell them why."""
    call = work.call
    about_the_edit = ending.status in (Status.INVALID, Status.DENIED, Status.FAILED)
    approval = call.approvals.filter(state=Approval.State.EDITING).first() if call.round else None
    if approval is None or not about_the_edit:
        return False
    with transaction.atomic():
        transitions.lock(call.id)
        notice = work.redactor().text(sanitize(ending.message))
        call.refresh_from_db(fields=["inspection", "resource_key", "facts"])
        call.arguments, work.decision = canonical(Shown.of(approval).arguments), None
        budgets.reserve(call, work.tool.budgets, work.variables, again=True)
        approval.notice = notice
        _hold(work, approval, quorum.holds_of(approval), "edit_refused", arguments=call.arguments)
    return True


def _shown_now(work: Work) -> Shown:
    arguments, principal, inspection = work.variables["args"], work.call.principal, work.inspection
    if inspection is None:
        request = sanitize(work.session.request()) if work.session else None
        return Shown(arguments, principal, None, None, None, request=request)
    preview = preview_of(inspection)
    return Shown(
        arguments,
        principal,
        inspection.id,
        inspection.version,
        preview,
        inspection.resource,
        inspection.request,
    )


def _queue_is_full(call: Call) -> bool:
    Agent.objects.select_for_update(no_key=True).values("id").get(id=call.agent_id)
    waiting = Call.objects.filter(
        tenant_id=call.tenant_id, status=Status.PENDING_APPROVAL, agent_id=call.agent_id
    )
    return waiting.count() >= settings.MAX_OPEN_APPROVALS


def _hold(work: Work, approval: Approval, holds: list[Hold], cause: str, **fields: Any) -> None:
    call, now = work.call, timezone.now()
    ends = [now + timedelta(seconds=hold.expires) for hold in holds]
    approval.expires_at = min(end for end in (*ends, call.expires_at, call.run.deadline) if end)
    approval.holds = [hold.model_dump(mode="json") for hold in holds]
    approval.state, approval.decided_at, approval.chase_at = (
        Approval.State.OPEN,
        None,
        _first_chase(holds, now),
    )
    approval.save()

    evidence, shown = work.evidence(), Shown.of(approval)
    payload = {
        **evidence,
        "round": approval.round,
        "cause": cause,
        "digest": approval.digest,
        "binding": approval.binding,
        "holds": approval.holds,
        "expires_at": approval.expires_at.isoformat(),
        "tool_version": approval.tool_version,
        "trace": work.trace(),
        "bound": shown.bound(call, approval.round, approval.tool_version),
        "disclosed": _disclosed(work, shown),
    }
    transitions.move(
        call,
        Status.PENDING_APPROVAL,
        Kind.CALL_HELD,
        payload,
        round=approval.round,
        holds=approval.holds,
        expires_at=approval.expires_at,
        due_at=approval.expires_at,
        lease="",
        **work.decided_on(),
        **fields,
    )
    claims.release(call)


def _first_chase(holds: list[Hold], now: datetime) -> datetime | None:
    waits = [wait for hold in holds for wait in (hold.remind, hold.escalate and hold.escalate.after) if wait]
    return now + timedelta(seconds=min(waits)) if waits else None


def _disclosed(work: Work, shown: Shown) -> dict[str, Any]:
    """A value with anything redacted keeps its salt secret, or the hash could be used to guess it."""
    redactor = work.redactor()
    values = {name: getattr(shown, name) for name in SALTED}
    redacted = {name: redactor.value(value) for name, value in values.items()}
    redacted["preview"] = shown.preview and redacted_preview(shown.preview, redactor)
    return {
        name: {"salt": shown.salts[name], "value": values[name]}
        for name in SALTED
        if redacted[name] == values[name]
    }
