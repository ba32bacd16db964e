"""What makes lost messages and dead workers harmless. Any number of processes may sweep at once."""

import logging
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from dispatch import endings, finishing, queue, transitions
from dispatch.models import Call, Status
from dispatch.threads import OUTAGES
from dispatch.transitions import Overtaken

BATCH = 500
LONGEST_LOOK_AWAY = timedelta(minutes=1)
logger = logging.getLogger(__name__)


def sweep() -> None:
    due = Call.objects.filter(due_at__isnull=False, due_at__lte=timezone.now()).order_by("due_at")
    for call_id in list(due.values_list("id", flat=True)[:BATCH]):
        try:
            _look_at(call_id)
        except Overtaken:
            continue
        except OUTAGES:
            raise
        except Exception:  # one damaged row must not keep every later one waiting
            logger.exception("Could not sweep %s", call_id)
            Call.objects.filter(id=call_id).update(due_at=timezone.now() + LONGEST_LOOK_AWAY)


@transaction.atomic
def _look_at(call_id: str) -> None:
    call, now = transitions.lock(call_id), timezone.now()
    if call.due_at is None or call.due_at > now:
        return  # renewed, or another sweeper got here first
    if call.status != Status.RUNNING and call.expires_at and call.expires_at <= now:
        finishing.end(call, endings.EXPIRED)
        return
    # A call that has waited long is nudged less often, so that a backlog does not feed on itself.
    later = max(queue.next_look(), now + min((now - call.changed_at) / 2, LONGEST_LOOK_AWAY))
    transitions.update(call, lease="", due_at=later)
    queue.nudge(call.id)
