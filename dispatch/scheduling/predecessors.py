"""Keeping a call behind the calls of its turn that come first. `ordering` says which those are.

A call is parked on the id of one open predecessor. Parking and ending both hold the run's lock, and the
transaction that ends a call makes its followers due, so a lost nudge or a killed process only delays them.

The rows of an independent plan need nothing of each other, and are parked on the plan instead.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from django.db import transaction
from django.db.models import Q

from dispatch import transitions
from dispatch.models import Call, Plan
from dispatch.policy import wording
from dispatch.policy.endings import OPEN, Ending, Status
from dispatch.scheduling import locks, queue
from secondkey_common import plain_sql


class _Earlier(NamedTuple):
    id: str
    status: str
    attempts: int
    round: int
    turn_id: int | None
    plan_id: str | None


def failure(call: Call) -> Ending | None:
    needed = _load([id for id, must in call.after.items() if must])
    has_failed = any(each.status not in (*OPEN, Status.SUCCEEDED) for each in needed)
    return wording.DEPENDENCY_FAILED if has_failed else None


def park_behind(call: Call) -> bool:
    """Whether it had to be parked. Once a predecessor has failed, it is only sent round to be refused."""
    if not (call.after or call.plan_id):
        return False
    with transaction.atomic(savepoint=False):
        transitions.lock(call.id)
        plan, earlier = Plan.outline(call.plan_id) if call.plan_id else None, _load(list(call.after))
        has_failed = any(
            call.after[each.id] and each.status not in (*OPEN, Status.SUCCEEDED) for each in earlier
        )
        if has_failed or (plan and plan.looking_at == call.id):  # or else to be looked at early
            transitions.update(call, lease="", due_at=queue.next_look())
            queue.nudge(call.id)
            return True
        if plan and plan.independent:
            if is_behind := _next_row(plan) != call.id:
                locks.park(call, _behind(plan))
            return is_behind
        waited_for = [each for each in earlier if each.status in OPEN] or _open_writes_behind(call, earlier)
        if not waited_for:
            return False
        last = max(waited_for)
        locks.park(call, last.id, until=None if _may_have_followers(last) else queue.next_look())
    return True


def place_behind(row: Call, queued: Collection[str]) -> str:
    """What `park_behind` would park it on, where it is enough to know that these earlier rows are queued."""
    if not (queued and row.plan):
        return ""
    if row.plan.independent:
        return _behind(row.plan)
    return max(row.after, default="") if all(id in queued for id in row.after) else ""


def wake_followers(ended: Sequence[Call]) -> None:
    """In the transaction that ends these calls of one run."""
    if not (ended := [call for call in ended if _may_have_followers(call)]):
        return
    # The second condition is the partial index's own, which SQLite needs to see before it will use it.
    behind = Call.objects.filter(waiting_for__in=[call.id for call in ended], waiting_for__gt="")
    followers = list(behind.order_by("id").values_list("id", flat=True))
    if failed := {call.id for call in ended if call.status != Status.SUCCEEDED}:
        queued = Call.objects.filter(tenant=ended[0].tenant_id, status=Status.QUEUED, run=ended[0].run_id)
        parked = queued.filter(waiting_for__startswith=queue.BEHIND_A_CALL).values_list("id", "after")
        # One that needed any of them may be parked on another.
        followers += [id for id, after in parked if any(must and on in failed for on, must in after.items())]
    queue.wake(followers)


def wake_next_row(plan: Plan) -> None:
    """Of an independent plan, in the transaction that ends or holds one of its rows."""
    parked = Call.objects.filter(id=_next_row(plan), waiting_for=_behind(plan))
    queue.wake(list(parked.values_list("id", flat=True)))


def rows_that_need(plan_id: str, call_ids: set[str]) -> list[str]:
    """The plan's open rows that cannot run unless these succeed."""
    if not call_ids or Plan.outline(plan_id).independent:
        return []
    later = Call.objects.filter(plan=plan_id, status__in=OPEN, id__gt=min(call_ids)).order_by("id")
    return needing(call_ids, later.values_list("id", "after"))


def needing(failed: set[str], rows: Iterable[tuple[str, dict[str, bool]]]) -> list[str]:
    """Those of `rows`, each an id and its `after` in the order made, that need any of these to succeed."""
    lost, found = set(failed), []
    for id, after in rows:
        if id not in lost and any(must and earlier in lost for earlier, must in after.items()):
            lost.add(id)
            found.append(id)
    return found


def _next_row(plan: Plan) -> str:
    """Rows go in order, but an approved one does not wait for a row that people have yet to decide."""
    queued, running, held = (
        plan.rows.filter(status=status).order_by("id").values_list("id", flat=True)
        for status in (Status.QUEUED, Status.RUNNING, Status.PENDING_APPROVAL)
    )
    first = min([*queued[:1], *running[:1]], default="")
    if first and held.filter(id__lt=first).exists():
        return min([*queued.filter(round__gt=0)[:1], *running[:1]], default="")
    return first


def _behind(plan: Plan) -> str:
    return f"{queue.BEHIND_A_CALL}of_{plan.id}"


def _may_have_followers(call: Call | _Earlier) -> bool:
    """A lone call that was never held does not look for any, so the few that follow one must ask again."""
    return bool(call.turn_id or call.plan_id or call.round)


def _load(ids: list[str]) -> list[_Earlier]:
    columns, marks = ", ".join(_Earlier._fields), ", ".join(["%s"] * len(ids))
    sql = f"SELECT {columns} FROM dispatch_call WHERE id IN ({marks})"
    return [_Earlier(*row) for row in plain_sql.query(sql, *ids)] if ids else []


def _open_writes_behind(call: Call, ended: list[_Earlier]) -> list[_Earlier]:
    """A predecessor that ended without starting may have left open the writes that it stood for."""
    unvisited = [each.id for each in ended if not each.attempts and each.turn_id == call.turn_id]
    if not unvisited:
        return []
    writes = Call.objects.filter(run_id=call.run_id, id__lt=call.id, effect="write", status__in=OPEN)
    if not (open_writes := set(writes.values_list("id", flat=True))):
        return []
    same_turn = Call.objects.filter(Q(turn=call.turn_id), run_id=call.run_id)  # or likewise in none
    after = dict(same_turn.values_list("id", "after"))
    reached: set[str] = set()
    while unvisited:
        needed = [id for id, must in after.pop(unvisited.pop(), {}).items() if must]
        reached.update(needed)
        unvisited += needed
    return _load(list(reached & open_writes))
