"""Taking turns: one write to a resource at a time, and only so many calls of one tool or turn.

A call that must wait is parked. It holds no thread, lease or claim, and is nudged when a claim is freed.
"""

from datetime import datetime

from django.conf import settings
from django.db import IntegrityError, transaction

from accounts.vault import keyed_hash
from audit import plain
from dispatch import changes, queue, transitions
from dispatch.catalog import Tool
from dispatch.models import Call, Claim

PREDECESSOR = "predecessor"
CLIENT = "client"


def resource_key(tenant: str, resource_id: str) -> str:
    return keyed_hash("resource", tenant, resource_id)


def slots_needed(call: Call, tool: Tool) -> dict[str, int]:
    """Each limit that the call counts against, with how many slots it has."""
    slots = {}
    if tool.config.concurrency:
        slots[keyed_hash("tool", call.tenant_id, tool.name)] = tool.config.concurrency
    if tool.kind.shared_state:
        slots[keyed_hash("state", call.run_id, tool.kind.shared_state)] = 1
    if call.turn and len(call.turn.call_ids) > settings.MAX_PARALLEL_IN_TURN:
        slots[f"turn:{call.turn_id}"] = settings.MAX_PARALLEL_IN_TURN
    return slots


def take_or_park(call: Call, slots: dict[str, int]) -> bool:
    for key, count in slots.items():
        if not _take(call, key, count):
            park(call, key)
            # The holder may have looked for parked calls just before this one was parked.
            if Claim.objects.filter(key=key).count() < count:
                queue.nudge(call.id)
            return False
    return True


def park(call: Call, waiting_for: str, *, until: datetime | None = None) -> None:
    with transaction.atomic():
        transitions.update(call, lease="", waiting_for=waiting_for, due_at=until or queue.next_look())
        release(call)
        changes.announce(call)


def release(call: Call) -> None:
    for (key,) in plain.query("DELETE FROM dispatch_claim WHERE call_id = %s RETURNING key", call.id):
        queue.nudge_parked(key, most=2)  # two, in case the first ends without taking its turn


def _take(call: Call, key: str, count: int) -> bool:
    while True:
        try:
            with transaction.atomic():
                # Under the lease, or a cancelled call could be left holding the claim for ever.
                transitions.update(call, waiting_for="")
                taken = dict(plain.query("SELECT slot, call_id FROM dispatch_claim WHERE key = %s", key))
                if call.id in taken.values():
                    return True
                if len(taken) >= count:
                    return False
                plain.insert(
                    Claim(key=key, slot=min(set(range(len(taken) + 1)) - set(taken)), call_id=call.id)
                )
                return True
        except IntegrityError:
            continue  # another call took that slot first
