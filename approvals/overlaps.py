"""Other writes to a held call's resource that are waiting or have just run."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from django.db.models import Q
from django.utils import timezone

from dispatch.catalog.in_force import catalog_by_id
from dispatch.models import Call
from dispatch.policy.endings import OPEN, Status

# How long after it ran a write is still worth a warning.
LATELY = timedelta(hours=24)
MOST_READ = 2000


@dataclass(frozen=True)
class Overlap:
    call: Call  # the most telling one
    is_identical: bool
    others: int

    @property
    def has_run(self) -> bool:
        return self.call.status in (Status.SUCCEEDED, Status.RUNNING, Status.UNKNOWN)


def overlaps_of(calls: Sequence[Call]) -> dict[str, Overlap]:
    """By the id of each call that has one. With no inspection, only identical writes share a key."""
    keys = {call.resource_key for call in calls if call.resource_key and call.is_write}
    is_live = Q(status__in=[*OPEN, Status.UNKNOWN])
    is_recent = Q(status=Status.SUCCEEDED, changed_at__gt=timezone.now() - LATELY)
    writes = Call.objects.filter(is_live | is_recent, resource_key__in=keys, effect="write").order_by("-id")
    by_key: dict[str, list[Call]] = {}
    for write in writes.only("status", "resource_key", "tool", "arguments", "changed_at")[:MOST_READ]:
        by_key.setdefault(write.resource_key, []).append(write)
    found = {}
    for call in calls:
        others = [each for each in by_key.get(call.resource_key, []) if each.id != call.id]
        same = [each for each in others if (each.tool, each.arguments) == (call.tool, call.arguments)]
        if telling := same or ([] if _is_sql(call) else others):
            first = min(telling, key=lambda each: each.status == Status.PENDING_APPROVAL)
            found[call.id] = Overlap(first, bool(same), len(telling) - 1)
    return found


def _is_sql(call: Call) -> bool:
    """Its resource is all of its tool's tables, so every write would warn of every other."""
    tool = catalog_by_id(call.catalog_id).tools.get(call.tool)
    return bool(tool and tool.config.sql)
