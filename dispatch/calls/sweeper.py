"""What makes lost messages and dead workers harmless. Any number of processes may sweep at once."""

import logging
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from dispatch import transitions
from dispatch.calls import finishing
from dispatch.models import Call
from dispatch.policy import wording
from dispatch.policy.endings import Status
from dispatch.scheduling import leases, locks, queue, shares
from dispatch.transitions import Overtaken
from secondkey_common.threads import OUTAGES

BATCH = 500
LONGEST_LOOK_AWAY = timedelta(minutes=1)
logger = logging.getLogger(__name__)


def sweep() -> None:
    locks.wake_stranded()
    due = Call.objects.filter(due_at__isnull=False, due_at__lte=timezone.now()).order_by("due_at")
    call_ids = list(due.values_list("id", flat=True)[:BATCH])
    _postpone(shares.in_line().intersection(call_ids))
    for call_id in due.filter(id__in=call_ids).values_list("id", flat=True) if call_ids else ():
        try:
            _look_at(call_id)
        except Overtaken:
            continue
        except OUTAGES:
            raise
        except Exception:  # one damaged row must not keep every later one waiting
            logger.exception("Could not sweep %s", call_id)
            Call.objects.filter(id=call_id).update(due_at=timezone.now() + LONGEST_LOOK_AWAY)


def _postpone(call_ids: set[str]) -> None:
    """This process will send them. If it dies they fall due, as its leases do."""
    if call_ids:
        now = timezone.now()
        waiting = Call.objects.filter(id__in=call_ids, status=Status.QUEUED, lease="")
        with transaction.atomic():
            waiting.exclude(expires_at__lte=now).exclude(run__deadline__lte=now).update(
                due_at=leases.expiry()
            )


@transaction.atomic
def _look_at(call_id: str) -> None:
    call, now = transitions.lock(call_id), timezone.now()
    if call.due_at is None or call.due_at > now:
        return  # renewed, or another sweeper got here first
    if call.status != Status.RUNNING and call.expires_at and call.expires_at <= now:
        finishing.end(call, wording.EXPIRED)
        return
    if leases.is_kept_here(call):  # its renewal is only late, as it is behind a long transaction on SQLite
        transitions.update(call, due_at=leases.expiry())
        return
    # A call that has waited long is nudged less often, so that a backlog does not feed on itself.
    later = max(queue.next_look(), now + min((now - call.changed_at) / 2, LONGEST_LOOK_AWAY))
    transitions.update(call, lease="", due_at=later)
    queue.nudge(call.id)
