"""A model that says the same thing again: joining, remembered rejections and loops."""

from datetime import timedelta
from enum import StrEnum

from django.utils import timezone

from dispatch.kinds.results import Result
from dispatch.models import Call, Run
from dispatch.policy import endings
from dispatch.policy.endings import Ending, Status
from secondkey_common import plain_sql

MAX_REPEATS = 5
LONGEST_CYCLE = 4
REJECTION_MEMORY = timedelta(hours=1)
NOT_RUN_AGAIN = (
    "This call repeats an earlier one, so it was not executed a second time. The outcome is that call's."
)
SEPARATED_COPY = endings.denied(
    "repeated_call",
    "The same write stands earlier in this message, with another write between them, so it was not repeated.",
)
_RELEVANT = """run_id = %s AND fingerprint = %s AND (plan_id IS NULL OR plan_id <> %s) AND (
    (effect = 'write' AND (status IN ('queued', 'pending_approval', 'running', 'unknown') OR message = %s))
    OR (status = 'rejected' AND round > 0 AND changed_at > %s)
    OR (undelivered AND %s) OR (status IN ('queued', 'pending_approval') AND %s)
) ORDER BY id DESC"""


class Joined(StrEnum):
    REPEAT = "repeat"  # of a call that the model knows to be waiting, or in doubt
    COPY = "copy"  # of a call that it has heard nothing of, so it may believe that it asked for two


def earlier_calls(
    run: Run, fingerprint: str, *, message: str, collect: bool, outside: str, reads_too: bool
) -> list[Call]:
    """The run's calls that a repeat could join, or be refused because of. Newest first.

    `outside` names a plan whose rows were listed one by one, so that none stands for another.
    """
    (lately,) = plain_sql.stored(Call, changed_at=timezone.now() - REJECTION_MEMORY)
    calls = plain_sql.select(
        Call, _RELEVANT, run.id, fingerprint, outside, message or None, lately, collect, reads_too
    )
    for call in calls:
        call.run = run
    return calls


def to_join(
    earlier: list[Call], *, message: str, is_distinct: bool, collect: bool
) -> tuple[Call, Joined] | Ending | None:
    """The call that stands for this one, or why this one may neither join nor run."""
    if is_distinct:
        earlier = [call for call in earlier if not call.idempotency_keys.filter(is_distinct=True).exists()]
    if copies := [call for call in earlier if message and call.message == message and call.is_write]:
        return SEPARATED_COPY if _has_later_write(copies[-1]) else (copies[-1], Joined.COPY)
    for call in earlier:
        if call.status != Status.REJECTED or (collect and call.undelivered):
            is_unheard_of = call.is_open and not (call.round or call.undelivered or call.deferral)
            return call, Joined.COPY if is_unheard_of else Joined.REPEAT
    return None


def _has_later_write(call: Call) -> bool:
    """In the same message. A call to an unknown tool may have been meant for a write."""
    later = Call.objects.filter(run_id=call.run_id, message=call.message, id__gt=call.id)
    return later.exclude(effect="read").exclude(fingerprint=call.fingerprint).exists()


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
