"""Taking turns: one write to a resource at a time, and only so many calls of one tool or turn.

A call that must wait is parked. It holds no thread, lease or claim, and is nudged when a claim is freed.
If that nudge is lost, the sweeper finds that calls wait for a key which nobody holds.
"""

from datetime import datetime, timedelta

from django.conf import settings
from django.db import IntegrityError, transaction
from django.utils import timezone

from accounts.vault import keyed_hash
from dispatch import changes, transitions
from dispatch.catalog.in_force import Tool
from dispatch.models import Call, Claim
from dispatch.scheduling import queue
from secondkey_common import plain_sql

# Nothing depends on this look. It bounds the harm of a row that was changed by hand.
LONGEST_PARKED = timedelta(hours=1)
_UNHELD = """
    SELECT waiting_for FROM (SELECT DISTINCT waiting_for FROM dispatch_call WHERE waiting_for > '') AS parked
    WHERE waiting_for NOT IN ('client', 'upstream') AND waiting_for NOT LIKE %s
        AND NOT EXISTS (SELECT 1 FROM dispatch_claim WHERE key = waiting_for)
"""
_RELEASE = "DELETE FROM dispatch_claim WHERE call_id = %s AND key <> %s RETURNING key"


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
    """It costs nothing until it is woken, or its time is up."""
    with transaction.atomic():
        transitions.update(call, lease="", waiting_for=waiting_for, due_at=until or parked_until(call))
        release(call)
        changes.announce(call)


def parked_until(call: Call) -> datetime:
    return min(end for end in (call.expires_at, call.run.deadline, timezone.now() + LONGEST_PARKED) if end)


def release(call: Call, *, keep: str = "") -> None:
    for (key,) in plain_sql.query(_RELEASE, call.id, keep) if call.may_hold_locks else ():
        for call_id in queue.parked(key, most=2):  # two, in case the first ends without taking its turn
            queue.nudge(call_id)


def wake_stranded() -> None:
    for (key,) in plain_sql.query(_UNHELD, f"{queue.BEHIND_A_CALL}%"):
        for call_id in queue.parked(key, most=2):
            with transaction.atomic():
                queue.wake([call_id])


def _take(call: Call, key: str, count: int) -> bool:
    while True:
        try:
            with transaction.atomic():
                # Under the lease, or a cancelled call could be left holding the claim for ever.
                transitions.update(call, waiting_for="")
                taken = dict(plain_sql.query("SELECT slot, call_id FROM dispatch_claim WHERE key = %s", key))
                if call.id in taken.values():
                    return True
                if len(taken) >= count:
                    return False
                plain_sql.insert(
                    Claim(key=key, slot=min(set(range(len(taken) + 1)) - set(taken)), call_id=call.id)
                )
                return True
        except IntegrityError:
            continue  # another call took that slot first
