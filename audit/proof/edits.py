"""Who wrote a call's arguments: the agent that proposed it, and the reviewers who edited it."""

from collections.abc import Sequence
from typing import Any

from audit.events import Kind


def edits_in(events: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """Each edit that was not refused, as {user, at, before, arguments, marks}."""
    edits: list[dict[str, Any]] = []
    proposed = None
    for event in events:
        kind, data = event["kind"], event["payload"] or {}
        if kind == Kind.CALL_PROPOSED:
            proposed = data.get("arguments")
        elif kind == Kind.CALL_EDITED and data:
            before = edits[-1]["arguments"] if edits else proposed
            edit = {"user": data["user"], "arguments": data["arguments"], "marks": data.get("marks", [])}
            edits.append({**edit, "at": event["at"], "before": before})
        elif kind == Kind.CALL_HELD and data.get("cause") == "edit_refused":
            del edits[-1:]
    return edits
