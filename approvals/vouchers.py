"""For a reviewer: who vouches for each sensitive value, or the passage where it first appeared."""

from dataclasses import dataclass
from typing import Any

from dispatch.catalog.in_force import Tool
from dispatch.models import Call
from dispatch.values.paths import leaves, spell
from dispatch.values.redaction import Redactor
from dispatch.vouching.origins import Origin, origins

MOST_LINES = 50


@dataclass(frozen=True)
class Line:
    argument: str  # at the top level
    path: str
    value: str  # empty if it is masked, or is no one value
    mark: str  # empty if the tool does not mark it
    by: str  # empty if no one vouches for it
    call_id: str = ""  # of the call that vouches for it, or in whose result it first appeared
    tool: str = ""
    passage: tuple[str, str, str] | None = None


@dataclass(frozen=True)
class Vouching:
    lines: list[Line]  # those in doubt first
    more: int
    doubted: set[str]  # the names of arguments
    approval_vouches: bool


def vouching_of(
    call: Call, tool: Tool, whole: dict[str, Any], shown: dict[str, Any], redactor: Redactor
) -> Vouching | None:
    """`shown` are the `whole` arguments as this user sees them."""
    task = call.facts["run"].get("task", call.run.task or "")  # as it was when the call was judged
    found = origins(call, tool, whole, task) if tool.catalog.keeps_ledger else []
    if not found:
        return None
    found.sort(key=lambda each: (bool(each.voucher), not each.is_marked))
    masked = {path for path, _ in set(leaves(whole)) - set(leaves(shown))}
    listed = found[:MOST_LINES]
    vouching = Call.objects.filter(id__in=[each.voucher.call_id for each in listed if each.voucher])
    tools = dict(vouching.values_list("id", "tool"))
    return Vouching(
        [_line(each, tools, None if each.value.path in masked else redactor) for each in listed],
        more=len(found) - len(listed),
        doubted={str(each.value.path[0]) for each in found if not each.voucher},
        approval_vouches=any(each.is_marked and each.value.is_a_destination for each in found),
    )


def _line(origin: Origin, tools: dict[str, str], redactor: Redactor | None) -> Line:
    """With no `redactor` the value is masked, and so is the passage that holds it."""
    value, voucher, sighting = origin.value, origin.voucher, origin.sighting
    text = redactor.text(value.mention.text) if redactor and value.mention else ""
    said = str(value.path[0]), spell(value.path), text, value.mark if origin.is_marked else ""
    if voucher:
        return Line(*said, voucher.by, voucher.call_id, tools.get(voucher.call_id, ""))
    if sighting is None:
        return Line(*said, "")
    passage = _redacted(sighting.passage, redactor) if redactor else None
    return Line(*said, "", sighting.call_id, sighting.tool, passage)


def _redacted(passage: tuple[str, str, str], redactor: Redactor) -> tuple[str, str, str]:
    text = "".join(passage)
    return passage if (hidden := redactor.text(text)) == text else (hidden, "", "")
