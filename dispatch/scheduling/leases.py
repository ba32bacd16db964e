"""Leases: which thread may advance a call. They are short, and renewed while their process lives."""

import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from dispatch import transitions
from dispatch.models import Call
from dispatch.scheduling import queue
from secondkey_common import plain_sql
from secondkey_common.threads import borrowed_connection

CHECK_SECONDS = 1
_TAKE = """
    UPDATE dispatch_call SET lease = %s, due_at = %s, waiting_for = ''
    WHERE id = %s AND status IN ('queued', 'running') AND lease = ''
"""
logger = logging.getLogger(__name__)


@dataclass
class Lease:
    token: str
    renewed: float = field(default_factory=time.monotonic)
    lost: threading.Event = field(default_factory=threading.Event)
    on_loss: Callable[[], None] = lambda: None


_held: dict[str, tuple[str, Lease]] = {}  # by token, with the call's id


def new_token() -> str:
    return secrets.token_hex(16)


def expiry() -> datetime:
    return timezone.now() + timedelta(seconds=settings.LEASE_SECONDS)


def take(call_id: str) -> Call | None:
    """The call, if nobody else has it. A running call is free only when its worker was lost."""
    with transaction.atomic():
        taken = plain_sql.execute(
            _TAKE, *plain_sql.stored(Call, lease=new_token(), due_at=expiry(), id=call_id)
        )
        return transitions.load(call_id) if taken else None


@transaction.atomic(savepoint=False)
def give_up(call: Call) -> None:
    transitions.update(call, lease="", due_at=queue.next_look())


@contextmanager
def kept(call: Call) -> Iterator[Lease]:
    _start_keeper()
    lease = Lease(call.lease)
    _held[lease.token] = (call.id, lease)
    try:
        yield lease
    finally:
        del _held[lease.token]


def is_kept_here(call: Call) -> bool:
    return call.lease in _held


@cache
def _start_keeper() -> None:
    threading.Thread(target=_keep_forever, name="leases", daemon=True).start()


def _keep_forever() -> None:
    while True:
        time.sleep(CHECK_SECONDS)
        try:
            with borrowed_connection():
                _keep()
        except Exception as error:
            logger.warning("Leases could not be renewed: %s", error)


def _keep() -> None:
    now = time.monotonic()
    older = [
        (call_id, lease) for call_id, lease in list(_held.values()) if now - lease.renewed >= CHECK_SECONDS
    ]
    if not older:
        return
    current = dict(Call.objects.filter(id__in=[call_id for call_id, _ in older]).values_list("id", "lease"))
    for call_id, lease in older:
        if current.get(call_id) != lease.token:
            lease.lost.set()
            lease.on_loss()
        elif now - lease.renewed > settings.LEASE_SECONDS / 3:
            with transaction.atomic():
                Call.objects.filter(id=call_id, lease=lease.token).update(due_at=expiry())
            lease.renewed = now
