"""Emptying the outbox. Any number of processes may: a row goes to whichever claims it."""

import logging
import random
import threading
from datetime import timedelta

from django.db import connection, transaction
from django.db.models import QuerySet
from django.utils import timezone

from approvals import events
from approvals.models import Delivery
from approvals.notifications.outbox import current_destinations
from approvals.notifications.plans import ASKS_FOR_A_VOTE
from audit.log import record
from dispatch.catalog.schema.notifications import Channel, Webhook
from dispatch.models import Call
from dispatch.policy.endings import Status

RETRY_SECONDS = (5, 30, 120, 600, 1800, 2 * 3600, 5 * 3600, 10 * 3600)
LEASE = timedelta(minutes=2)  # well over the longest attempt
KEPT = timedelta(days=7)
MAX_THREADS = 16
logger = logging.getLogger(__name__)

Lane = tuple[str, str, str]  # a tenant, a route and a destination
_threads: dict[Lane, threading.Thread] = {}
_starting = threading.Lock()


def _due() -> QuerySet[Delivery]:
    return Delivery.objects.filter(due_at__lte=timezone.now())


def start_due() -> None:
    """A thread for each destination, so that a slow one delays neither the others nor the caller."""
    lanes = list(_due().values_list("tenant_id", "route", "destination").distinct())
    random.shuffle(lanes)  # when there are more than threads, none is always last
    with _starting:
        for lane in [lane for lane, thread in _threads.items() if not thread.is_alive()]:
            del _threads[lane]
        for lane in lanes:
            if lane not in _threads and len(_threads) < MAX_THREADS:
                _threads[lane] = threading.Thread(target=_drain, args=lane, name="notifications", daemon=True)
                _threads[lane].start()


def _drain(tenant: str, route: str, destination: str) -> None:
    try:
        while (
            delivery := _due()
            .filter(tenant_id=tenant, route=route, destination=destination)
            .order_by("id")
            .first()
        ):
            if claim(delivery) and not attempt(delivery):
                break
    except Exception:
        logger.exception("Sending notifications failed")
    finally:
        connection.close()


def _as_read(delivery: Delivery) -> QuerySet[Delivery]:
    return Delivery.objects.filter(id=delivery.id, attempts=delivery.attempts, state=Delivery.State.WAITING)


def claim(delivery: Delivery) -> bool:
    """If this process dies, the row falls due again when the lease ends."""
    won = _as_read(delivery).update(attempts=delivery.attempts + 1, due_at=timezone.now() + LEASE)
    delivery.attempts += 1
    return bool(won)


def attempt(delivery: Delivery) -> bool:
    """False if the destination did not take it."""
    from approvals.notifications import transports  # Apprise is slow to import, and often not needed

    destination = current_destinations(delivery.tenant_id).get((delivery.route, delivery.destination))
    try:
        if destination is None or _is_overtaken(delivery):
            _close(delivery, Delivery.State.DROPPED)
            return True
        if isinstance(destination, Webhook):
            transports.send_to_webhook(delivery, destination)
        elif isinstance(destination, Channel):
            transports.send_to_channel(delivery, destination)
        else:
            raise TypeError(type(destination))
    except transports.Undelivered as failure:
        _retry(delivery, str(failure), failure.retry_after, is_final=failure.is_final)
        return False
    except Exception as error:
        # Only its type: a library's message may quote the secret address.
        _retry(delivery, f"Sending failed ({type(error).__name__}).", 0, is_final=False)
        return False
    _close(delivery, Delivery.State.SENT)
    return True


def _is_overtaken(delivery: Delivery) -> bool:
    """After an outage, people should not be called to reviews that are over."""
    is_late_request = delivery.attempts > 1 and delivery.event in ASKS_FOR_A_VOTE
    if delivery.route != Delivery.Route.CHANNEL or not is_late_request:
        return False
    plan = (delivery.data or {}).get("plan")
    calls = Call.objects.filter(id__in=plan["calls"] if plan else [delivery.call_id])
    return not calls.filter(status=Status.PENDING_APPROVAL).exists()


def _close(delivery: Delivery, state: Delivery.State, error: str = "") -> bool:
    return bool(_as_read(delivery).update(state=state, error=error, due_at=None, data=None))


def _retry(delivery: Delivery, error: str, at_least: int, *, is_final: bool) -> None:
    error = "".join(filter(str.isprintable, error))[:300]
    logger.warning("A notification to %s was not delivered: %s", delivery.destination, error)
    if is_final or delivery.event == "test" or delivery.attempts > len(RETRY_SECONDS):
        _give_up(delivery, error)
        return
    seconds = max(at_least, RETRY_SECONDS[delivery.attempts - 1] * random.uniform(1, 1.2))
    _as_read(delivery).update(error=error, due_at=timezone.now() + timedelta(seconds=seconds))


@transaction.atomic
def _give_up(delivery: Delivery, error: str) -> None:
    if _close(delivery, Delivery.State.FAILED, error):
        payload = events.NotificationFailed(
            destination=delivery.destination, type=delivery.event, attempts=delivery.attempts, error=error
        )
        record(events.NOTIFICATION_FAILED, delivery.tenant_id, "gateway", payload, call_id=delivery.call_id)


def forget_old() -> None:
    Delivery.objects.filter(due_at=None, created_at__lt=timezone.now() - KEPT).delete()
