"""Getting a queued call to a thread that will advance it. Nudging twice, or never, is harmless."""

import logging
import secrets
import time
from datetime import datetime, timedelta

from celery import current_app
from django.conf import settings
from django.db import transaction
from django.utils import timezone

from dispatch.models import Call
from dispatch.policy.endings import Status
from secondkey_common import plain_sql
from secondkey_common.errors import TryLater

RENUDGE_SECONDS = 5
# After a failure nothing is sent for this long, or a broker that hangs would take every thread.
REST_SECONDS = 2
# This process's own queue, for calls that need a sandbox which only it has.
WORKER = f"worker.{secrets.token_hex(8)}"
# How `waiting_for` begins when it is a predecessor's id.
BEHIND_A_CALL = "call_"
# Calls that wait for a person or for their own agent are no burden on the workers.
_BEYOND_THE_LIMIT = """
    SELECT 1 FROM dispatch_call
    WHERE tenant_id = %s AND status = 'queued' AND waiting_for <> 'client' AND waiting_for NOT LIKE %s
    LIMIT 1 OFFSET %s
"""
logger = logging.getLogger(__name__)
_rest_until = 0.0


def next_look() -> datetime:
    """When the sweeper should nudge again, in case this nudge is lost."""
    return timezone.now() + timedelta(seconds=RENUDGE_SECONDS)


def refuse_if_full(tenant: str) -> None:
    """For a new call. Raises, which undoes its intake, when its tenant's backlog is at the limit."""
    limit = settings.MAX_QUEUED_CALLS
    if plain_sql.query(_BEYOND_THE_LIMIT, tenant, f"{BEHIND_A_CALL}%", limit):
        raise TryLater(f"{limit} calls are already waiting to run (SECONDKEY_MAX_QUEUED_CALLS).", seconds=2)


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


def parked(waiting_for: str, *, most: int | None = None) -> list[str]:
    """The ids of the calls that wait for it, oldest first."""
    # The second condition is the partial index's own, which SQLite needs to see before it will use it.
    calls = Call.objects.filter(waiting_for=waiting_for, waiting_for__gt="").order_by("id")
    return list(calls.values_list("id", flat=True)[:most])


def wake(call_ids: list[str]) -> None:
    """Unpark them in their rows, so that the sweeper sends them if the nudge is lost."""
    if call_ids:
        calls = Call.objects.filter(id__in=call_ids, status=Status.QUEUED, lease="")
        calls.update(waiting_for="", due_at=next_look())
    for call_id in dict.fromkeys(call_ids):
        nudge(call_id)
