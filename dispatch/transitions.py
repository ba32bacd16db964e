"""The only place where a call's status changes: a conditional update and its event, in one transaction.

To keep clear of deadlocks, a transaction locks in this order: run, call, meters, agent.
"""

from typing import Any

from django.utils import timezone

from accounts.models import Agent, AgentKey
from audit import plain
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
    as_read = {"id": call.id, "status": call.status, "lease": call.lease, "round": call.round}
    if plain.update(Call, as_read, **fields) != 1:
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
    return load(call_id, lock=True)


def load(call_id: str, *, lock: bool = False) -> Call:
    (run,) = plain.select(Run, "id = (SELECT run_id FROM dispatch_call WHERE id = %s)", call_id, lock=lock)
    (call,) = plain.select(Call, "id = %s", call_id, lock=lock)
    (call.agent,) = plain.select(Agent, "id = %s", call.agent_id)
    (call.key,) = plain.select(AgentKey, "id = %s", call.key_id)
    run.agent, call.run = call.agent, run
    return call
