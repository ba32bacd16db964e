"""Sending a run's calls to the worker that keeps its sandbox."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from dispatch import leases, queue, transitions
from dispatch.models import Run, Worker
from dispatch.work import Work


def home_of(work: Work) -> str | None:
    return work.call.run.worker or None if work.tool.kind.shared_state else None


def hand_over(work: Work) -> bool:
    """Pass the call to its run's worker, if that is another one that still lives. Otherwise take the run."""
    call = work.call
    if not work.tool.kind.shared_state or call.run.worker == queue.WORKER:
        return False
    with transaction.atomic():
        home = transitions.lock(call.id).run.worker
        if home == queue.WORKER or not _is_alive(home):
            Run.objects.filter(id=call.run_id).update(worker=queue.WORKER)
            return False
        leases.give_up(call)
        queue.nudge(call.id, worker=home)
    return True


def expects_state(work: Work) -> bool:
    shared = work.tool.kind.shared_state
    if not shared:
        return False
    ran = work.call.run.call_set.filter(attempts__gt=0).exclude(id=work.call.id)
    tools = [work.catalog.tools.get(name) for name in ran.values_list("tool", flat=True).distinct()]
    return any(tool and tool.kind.shared_state == shared for tool in tools)


def show_life() -> None:
    """Called by each worker, several times a lease."""
    now = timezone.now()
    with transaction.atomic():
        Worker(queue.WORKER, now).save()
        Worker.objects.filter(seen_at__lt=now - timedelta(days=1)).delete()


def _is_alive(worker: str) -> bool:
    lately = timezone.now() - timedelta(seconds=settings.LEASE_SECONDS)
    return Worker.objects.filter(name=worker, seen_at__gt=lately).exists()
