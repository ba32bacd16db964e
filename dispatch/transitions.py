"""The only place where a call's status changes: a conditional update and its event, in one transaction.

To keep clear of deadlocks, a transaction locks in this order: run, call, meters, agent.
"""

from typing import Any

from django.utils import timezone

from accounts.bearers import key_where
from audit.events import Event, Payload
from audit.log import record
from dispatch import changes
from dispatch.models import Call, Run
from dispatch.policy.endings import Status
from dispatch.signals import call_recorded
from secondkey_common import plain_sql

_WITHOUT_EFFECT = {Status.DENIED, Status.REJECTED, Status.EXPIRED, Status.CANCELLED}
NEXT: dict[str, set[Status]] = {
    Status.QUEUED: {
        *(Status.PENDING_APPROVAL, Status.RUNNING),
        *(Status.INVALID, Status.FAILED, Status.STALE, *_WITHOUT_EFFECT),
        Status.UNKNOWN,  # a dry run that took effect
    },
    Status.PENDING_APPROVAL: {Status.QUEUED, Status.REJECTED, Status.EXPIRED, Status.CANCELLED},
    Status.RUNNING: {
        *(Status.RUNNING, Status.QUEUED),  # a retry; a conflict
        *(Status.SUCCEEDED, Status.FAILED, Status.UNKNOWN, Status.UNREPORTED, Status.CANCELLED),
    },
    Status.UNKNOWN: {Status.SUCCEEDED, Status.FAILED},
    Status.UNREPORTED: {Status.SUCCEEDED, Status.FAILED},
}


class Overtaken(Exception):
    """Someone else has moved the call or taken its lease since it was read."""


def move(
    call: Call, to: Status, event: Event[Payload], payload: Payload, *, actor: str = "gateway", **fields: Any
) -> None:
    if to not in NEXT.get(call.status, ()) or (call.status, to, call.effect) == (
        "running",
        "cancelled",
        "write",
    ):
        raise RuntimeError(f"A {call.status} {call.effect} cannot become {to}.")
    update(call, status=to, changed_at=timezone.now(), **fields)
    _record(call, event, {**payload, "status": to.value}, actor)


def update(call: Call, **fields: Any) -> None:
    """Write fields, if the call is still as it was read. A new call is stored by its first change."""
    is_new = call._state.adding
    as_read = {"id": call.id, "status": call.status, "lease": call.lease, "round": call.round}
    if not is_new and plain_sql.update(Call, as_read, **fields) != 1:
        raise Overtaken(call.id)
    for name, value in fields.items():
        setattr(call, name, value)
    if is_new:
        plain_sql.insert(call)


def note(call: Call, event: Event[Payload], payload: Payload, *, actor: str = "gateway") -> None:
    """Record an event that leaves the status as it is."""
    _record(call, event, dict(payload), actor)


def _record(call: Call, event: Event[Any], payload: dict[str, Any], actor: str) -> None:
    record(event, call.tenant_id, actor, payload, call_id=call.id)
    call_recorded.send(Call, call=call, kind=event.kind, payload=payload)
    changes.announce(call)


def lock(call_id: str) -> Call:
    """The call as it is now, with its run, agent and key, locked until the transaction ends."""
    return load(call_id, lock=True)


def load(call_id: str, *, lock: bool = False) -> Call:
    (run,) = plain_sql.select(
        Run, "id = (SELECT run_id FROM dispatch_call WHERE id = %s)", call_id, lock=lock
    )
    (call,) = plain_sql.select(Call, "id = %s", call_id, lock=lock)
    key = key_where("id", call.key_id)
    assert key
    call.key, call.run = key, run
    run.agent = call.agent = key.agent
    return call
