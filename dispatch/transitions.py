"""The only place where a call's status changes: a conditional update and its event, in one transaction.

To keep clear of deadlocks, a transaction locks in this order: run, call, meters, agent.
"""

from typing import Any

from django.db import connection
from django.utils import timezone

from audit.events import Kind
from audit.log import record
from dispatch import changes
from dispatch.models import Call, Run, Status
from dispatch.signals import call_recorded

_WITHOUT_EFFECT = {Status.DENIED, Status.REJECTED, Status.EXPIRED, Status.CANCELLED}
NEXT: dict[str, set[Status]] = {
    Status.QUEUED: {
        *(Status.PENDING_APPROVAL, Status.RUNNING),
        *(Status.INVALID, Status.FAILED, Status.STALE, *_WITHOUT_EFFECT),
    },
    Status.PENDING_APPROVAL: {Status.QUEUED, Status.REJECTED, Status.EXPIRED, Status.CANCELLED},
    Status.RUNNING: {
        *(Status.RUNNING, Status.QUEUED),  # a retry; a conflict
        *(Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN, Status.CANCELLED),
    },
    Status.UNKNOWN: {Status.SUCCEEDED, Status.FAILED},
}


class Overtaken(Exception):
    """Someone else has moved the call or taken its lease since it was read."""


def move(
    call: Call, to: Status, kind: Kind, payload: dict[str, Any], *, actor: str = "gateway", **fields: Any
) -> None:
    if to not in NEXT.get(call.status, ()) or (call.status, to, call.effect) == (
        "running",
        "cancelled",
        "write",
    ):
        raise RuntimeError(f"A {call.status} {call.effect} cannot become {to}.")
    update(call, status=to, changed_at=timezone.now(), **fields)
    note(call, kind, {**payload, "status": to.value}, actor=actor)


def update(call: Call, **fields: Any) -> None:
    """Write fields, provided that the call is still as it was read."""
    as_read = Call.objects.filter(id=call.id, status=call.status, lease=call.lease, round=call.round)
    if as_read.update(**fields) != 1:
        raise Overtaken(call.id)
    for name, value in fields.items():
        setattr(call, name, value)


def note(call: Call, kind: Kind, payload: dict[str, Any], *, actor: str = "gateway") -> None:
    """Record one of a call's events, and tell those who watch it once that has committed."""
    record(kind, call.tenant_id, actor, payload, call_id=call.id)
    call_recorded.send(Call, call=call, kind=kind, payload=payload)
    changes.announce(call)


def lock(call_id: str) -> Call:
    """The call as it is now, with its run, agent and key, locked until the transaction ends."""
    if connection.features.has_select_for_update:
        Run.objects.select_for_update(of=["self"], no_key=True).filter(call_set=call_id).values("id").get()
    calls = Call.objects.select_related("run", "agent", "key")
    return calls.select_for_update(of=["self"], no_key=True).get(id=call_id)
