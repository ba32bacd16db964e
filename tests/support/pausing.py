"""Holding back the worker, or moving a call's clock on, so that a test can act in between."""

from contextlib import contextmanager
from datetime import timedelta
from unittest import mock

from django.db import transaction
from django.utils import timezone

from dispatch.models import Approval, Call
from dispatch.scheduling import queue


@contextmanager
def worker_paused():
    """Messages to Celery are kept back until the block ends."""
    kept, send = [], queue.send
    with mock.patch.object(queue, "send", lambda *args, **options: kept.append((args, options))):
        yield
    for args, options in kept:
        send(*args, **options)


@transaction.atomic
def let_expire(call):
    past = timezone.now() - timedelta(seconds=1)
    Call.objects.filter(id=call["id"]).update(expires_at=past, due_at=past)
    Approval.objects.filter(call=call["id"]).update(expires_at=past)


@transaction.atomic
def lose_worker(call):
    """What a killed worker leaves: a lease that nobody renews, now run out."""
    Call.objects.filter(id=call["id"]).update(lease="dead", due_at=timezone.now() - timedelta(seconds=1))
