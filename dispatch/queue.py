"""Getting a queued call to a thread that will advance it. Nudging twice, or never, is harmless."""

import logging
import secrets
import time
from datetime import datetime, timedelta

from celery import current_app
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from audit import plain
from audit.errors import TryLater
from dispatch.models import Call

RENUDGE_SECONDS = 5
# After a failure nothing is sent for this long, or a broker that hangs would take every thread.
REST_SECONDS = 2
# This process's own queue, for calls that need a sandbox which only it has.
WORKER = f"worker.{secrets.token_hex(8)}"
# Calls that wait for a person or for their own agent are no burden on the workers.
_BEYOND_THE_LIMIT = """
    SELECT 1 FROM dispatch_call
    WHERE tenant_id = %s AND status = 'queued' AND waiting_for NOT IN ('predecessor', 'client')
    LIMIT 1 OFFSET %s
"""
logger = logging.getLogger(__name__)
_rest_until = 0.0


def next_look() -> datetime:
    """When the sweeper should nudge again, in case this nudge is lost."""
    return timezone.now() + timedelta(seconds=RENUDGE_SECONDS)


def join(call: Call, *, worker: str | None) -> None:
    """For a new call. Raises, which undoes its intake, when its tenant's backlog is at the limit."""
    limit = settings.MAX_QUEUED_CALLS
    if plain.query(_BEYOND_THE_LIMIT, call.tenant_id, limit):
        raise TryLater(f"{limit} calls are already waiting to run (SECONDKEY_MAX_QUEUED_CALLS).", seconds=2)
    nudge(call.id, worker=worker)


def nudge(call_id: str, *, worker: str | None = None) -> None:
    """Send the call to Celery once the transaction, if there is one, has committed."""
    transaction.on_commit(lambda: send(call_id, worker))


def ask_for_second_look(call_id: str) -> None:
    transaction.on_commit(lambda: send(call_id, task="dispatch.look_again"))


def send(call_id: str, worker: str | None = None, task: str = "dispatch.advance") -> None:
    global _rest_until
    if time.monotonic() < _rest_until:
        return
    try:
        current_app.send_task(task, [call_id], queue=worker, ignore_result=True)
    except Exception as error:
        _rest_until = time.monotonic() + REST_SECONDS
        logger.warning("The broker did not take the message about %s: %s", call_id, error)


def nudge_parked(waiting_for: str, *, most: int | None = None, **where: object) -> None:
    # The second condition is the partial index's own, which SQLite needs to see before it will use it.
    parked = Call.objects.filter(waiting_for=waiting_for, waiting_for__gt="", **where).order_by("id")
    for call_id in parked.values_list("id", flat=True)[:most]:
        nudge(call_id)
