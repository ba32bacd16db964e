"""A model that says the same thing again: joining, remembered rejections and loops."""

from datetime import timedelta

from django.utils import timezone

from audit import plain
from dispatch import endings
from dispatch.endings import Ending
from dispatch.models import Call, Run, Status
from dispatch.results import Result

MAX_REPEATS = 5
LONGEST_CYCLE = 4
REJECTION_MEMORY = timedelta(hours=1)
_RELEVANT = """run_id = %s AND fingerprint = %s AND (
    (status IN ('pending_approval', 'unknown') AND effect = 'write')
    OR (status IN ('queued', 'running') AND effect = 'write' AND (round > 0 OR undelivered))
    OR (status = 'rejected' AND round > 0 AND changed_at > %s)
    OR (undelivered AND %s)
) ORDER BY id DESC"""


def earlier_calls(run: Run, fingerprint: str, *, collect: bool) -> list[Call]:
    """The run's calls that a repeat could join, or be refused because of. Newest first."""
    (lately,) = plain.stored(Call, changed_at=timezone.now() - REJECTION_MEMORY)
    calls = plain.select(Call, _RELEVANT, run.id, fingerprint, lately, collect)
    for call in calls:
        call.run = run
    return calls


def call_to_join(earlier: list[Call], *, keyed: bool, collect: bool, apart_from: list[str]) -> Call | None:
    for call in earlier:
        joinable = call.status != Status.REJECTED or (collect and call.undelivered)
        if joinable and call.id not in apart_from and not (keyed and hasattr(call, "idempotency_key")):
            return call
    return None


def recent_rejection(earlier: list[Call]) -> Ending | None:
    for call in earlier:
        if call.status == Status.REJECTED and call.result:
            message = f"It was not put to a reviewer again. {Result.from_json(call.result).message}"
            return Ending(Status.REJECTED, "policy", "rejected", message)
    return None


def loop(run: Run, fingerprint: str) -> Ending | None:
    """Note the call on the run, and refuse it if it starts one repetition too many."""
    recent = run.recent = [*run.recent, fingerprint[:12]][-(MAX_REPEATS * LONGEST_CYCLE + 1) :]
    for length in range(1, LONGEST_CYCLE + 1):
        tail = recent[-(MAX_REPEATS * length + 1) :]
        if len(tail) > MAX_REPEATS * length and tail[length:] == tail[:-length]:
            what = "This call has" if length == 1 else f"The same {length} calls have"
            message = f"{what} been made {MAX_REPEATS} times in a row. Try another way, or stop."
            return endings.denied("repeated_call", message)
    return None
