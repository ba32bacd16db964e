"""`builtin: read_result`: the rest of a result that was cut, for the run that it was given to."""

from dataclasses import dataclass
from typing import Any

from dispatch.catalog.kind import Failure, Invocation, Kind, Outcome, Session
from dispatch.kinds.results import Page, Result, cut, cut_marker
from dispatch.models import Call
from dispatch.policy.endings import Status
from dispatch.policy.judge import Start
from dispatch.values.names import portable_name

_INPUT = {
    "type": "object",
    "properties": {
        "call": {"type": "string", "maxLength": 40, "description": "The call that the marker names."},
        "offset": {"type": "integer", "minimum": 0, "description": "The offset that the marker names."},
    },
    "required": ["call", "offset"],
}


class ReadResultKind(Kind):
    remote = True
    runs_code = True  # it chooses where a page begins, and whose text it is

    def problems(self) -> list[str]:
        return (
            [] if self.tool.effect == "read" else ["read_result changes nothing, so its effect must be read"]
        )

    def input_schema(self) -> dict[str, Any]:
        return _INPUT

    def description(self) -> str:
        return self.tool.description or "Read on in a tool result that ends with a [Truncated: ...] marker."

    def open(self, invocation: Invocation) -> Session:
        return _Reading(self, invocation)


@dataclass
class _Reading(Session):
    kind: ReadResultKind
    invocation: Invocation

    def run(self, start: Start, idempotency_key: str) -> Outcome:
        call_id, offset = start.effect.arguments["call"], int(start.effect.arguments["offset"])
        calls = Call.objects.filter(id=call_id, run_id=self.invocation.run_id, status=Status.SUCCEEDED)
        stored = calls.values_list("result", flat=True).first()
        result = Result.from_json(stored) if stored else None
        if not result or not result.kept:
            return Failure(
                "tool", "no_such_result", "This run has no truncated result by that id.", no_effect=True
            )
        if offset >= len(result.kept):
            message = f"The offset must be less than {len(result.kept)}, where the stored result ends."
            return Failure("tool", "past_the_end", message, no_effect=True)
        if result.emulated:
            self.trace["emulated"] = True
        page = cut(result.kept[offset:], max(self.kind.tool.max_result, 4))
        offset += len(page)
        marker = ""
        if (rest := result.kept[offset:]) or result.unread_bytes:
            reader = portable_name(self.kind.name)
            marker = cut_marker(rest, result.unread_bytes, reader=reader, call_id=call_id, offset=offset)
        return Page(page + marker, truncated=bool(marker))
