"""Sending a run's calls to the worker that keeps its sandbox."""

from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from dispatch import transitions
from dispatch.catalog.in_force import Tool
from dispatch.models import Call, Run, Worker
from dispatch.scheduling import leases, queue


def home_of(call: Call, tool: Tool) -> str | None:
    return call.run.worker or None if tool.kind.shared_state else None


def hand_over(call: Call, tool: Tool) -> bool:
    """Pass the call to its run's worker, if that is another one that still lives. Otherwise take the run."""
    if not tool.kind.shared_state or call.run.worker == queue.WORKER:
        return False
    with transaction.atomic():
        home = transitions.lock(call.id).run.worker
        if home == queue.WORKER or not _is_alive(home):
            Run.objects.filter(id=call.run_id).update(worker=queue.WORKER)
            return False
        leases.give_up(call)
        queue.nudge(call.id, worker=home)
    return True


def expects_state(call: Call, tool: Tool) -> bool:
    shared = tool.kind.shared_state
    if not shared:
        return False
    ran = call.run.call_set.filter(attempts__gt=0).exclude(id=call.id)
    tools = [tool.catalog.tools.get(name) for name in ran.values_list("tool", flat=True).distinct()]
    return any(other and other.kind.shared_state == shared for other in tools)


def heartbeat() -> None:
    """Called by each worker, several times a lease."""
    now = timezone.now()
    with transaction.atomic():
        Worker(queue.WORKER, now).save()
        Worker.objects.filter(seen_at__lt=now - timedelta(days=1)).delete()


def _is_alive(worker: str) -> bool:
    lately = timezone.now() - timedelta(seconds=settings.LEASE_SECONDS)
    return Worker.objects.filter(name=worker, seen_at__gt=lately).exists()
