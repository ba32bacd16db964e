"""Emulated results as the lines of a mock tool's `recording`, so that a rehearsal can be repeated."""

import json
from collections.abc import Iterator

from audit.proof.checking import summarize
from audit.trace import events_of
from dispatch.kinds.results import Result
from dispatch.models import Call
from dispatch.policy.endings import Status
from dispatch.policy.facts import Json


def recorded_lines(tenant: str, tool: str, *, run: str | None = None) -> Iterator[Json | None]:
    """Oldest first. None for a call that was not kept whole, or whose arguments may not be written out."""
    calls = Call.objects.filter(tenant_id=tenant, tool=tool, status=Status.SUCCEEDED)
    calls = calls if run is None else calls.filter(run__name=run)
    for call in calls.only("arguments", "result").order_by("id").iterator(100):
        if not call.result or not (result := Result.from_json(call.result)).emulated:
            continue
        arguments = json.loads(call.arguments)
        if result.data is None or summarize(events_of(tenant, call.id))["arguments"] != arguments:
            yield None
        else:
            yield {"tool": tool, "arguments": arguments, "result": result.data, "emulated": True}
