"""Whether a call's events keep to its approval: enough votes, and nothing but what the digest binds."""

import re
from collections.abc import Iterator
from typing import Any

import rfc8785

Json = dict[str, Any]
Steps = tuple[str, ...]

_MASK = re.compile(r"\[REDACTED:\w+\]")
_PARTS = ("body", "before", "after", "headers", "query", "summary", "link")


def seats_needed(holds: list[Json]) -> int:
    """A group has as many seats as any one hold asks of it. They count for holds that name no group."""
    asks = [hold["approvers"] for hold in holds if hold["approvers"] != "principal"]
    most = {ask["group"]: ask["count"] for ask in sorted(asks, key=lambda ask: ask["count"])}
    anyone = most.pop(None, 0)
    return int(max(anyone, sum(most.values())) + (len(asks) < len(holds)))


def fault_in_votes(holds: list[Json], votes: list[Json], principal: str | None) -> str:
    """`votes` are those that a start rests on, one for each person."""
    if len(votes) < (needed := seats_needed(holds)):
        return f"with {len(votes)} of the {needed} approvals that its holds need"
    own = f"user:{principal}".casefold() if principal else None
    has_own_seat = any(hold["approvers"] == "principal" for hold in holds)
    for vote in votes:
        if f"user:{vote['user']}".casefold() == own and not has_own_seat:
            return "on the vote of the person that it was for"
        if any(mark["by"].casefold() == own for mark in vote.get("marks", [])):
            return "on a vote that the person it was for could have cast"
        if not vote.get("comment") and any("comment" in hold["require"] for hold in holds):
            return "on a vote that lacks the comment that a hold requires"
    return ""


def bound_by(held: Json) -> Json:
    """What a round's digest binds, in the shape that events have. A redacted part is as it was logged."""
    disclosed = {name: each["value"] for name, each in (held.get("disclosed") or {}).items()}
    resource_id = disclosed.get("resource_id", (held.get("resource") or {}).get("id"))
    return {
        "arguments": disclosed.get("arguments", held["arguments"]),
        "preview": disclosed.get("preview", held.get("preview")),
        "resource": {"id": resource_id, "version": held["bound"]["resource_version"]},
        "accounts": disclosed.get("accounts", held.get("accounts")),
        "tool_version": held["tool_version"],
        "volatile": [steps for path in held["bound"].get("volatile", []) for steps in _places(path)],
    }


def unbound_in(told: Json, bound: Json) -> list[str]:
    """The members of a payload or a summary that differ from what is bound."""
    found = []
    for name in ("arguments", "preview", "resource", "tool_version", "accounts"):
        if (value := told.get(name)) is None:
            continue
        expected, may_move = bound[name], bound["volatile"] if name == "preview" else []
        if name == "resource":  # the version stands for its attributes
            value = {part: value[part] for part in expected}
        elif may_move and expected and "sample" in expected and "sample" in value:
            value, expected = value["sample"]["sha256"], expected["sample"]["sha256"]
        if any(not _is_under(path, may_move) for path in _differences(value, expected, ())):
            found.append(name)
    return found


def agree(one: Any, other: Any) -> bool:
    return next(_differences(one, other, ()), None) is None


def _places(path: str) -> list[Steps]:
    dotted = re.sub(r"\[([0-9]+|\*)\]", r".\1", path)
    steps = tuple(re.sub(r"^(request|preview)\.", "", dotted).split("."))
    return [steps] if steps[0] in _PARTS else [("before", *steps), ("after", *steps)]


def _is_under(path: Steps, places: list[Steps]) -> bool:
    return any(
        len(place) <= len(path)
        and all(step in ("*", found) for step, found in zip(place, path, strict=False))
        for place in places
    )


def _differences(one: Any, other: Any, path: Steps) -> Iterator[Steps]:
    """Redaction may have changed between two events, so a mask agrees with whatever it could hide."""
    if isinstance(one, dict) and isinstance(other, dict):
        for key in one.keys() & other.keys():
            yield from _differences(one[key], other[key], (*path, key))
        unmatched = one.keys() ^ other.keys()
        if len(one) != len(other) or not any(map(_MASK.search, unmatched)):
            yield from ((*path, key) for key in unmatched)
    elif isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        for index, pair in enumerate(zip(one, other, strict=True)):
            yield from _differences(*pair, (*path, str(index)))
    elif not (
        rfc8785.dumps(one) == rfc8785.dumps(other) or _could_hide(one, other) or _could_hide(other, one)
    ):
        yield path


def _could_hide(masked: Any, value: Any) -> bool:
    if not isinstance(masked, str) or len(pieces := _MASK.split(masked)) == 1:
        return False
    if not isinstance(value, str):
        return not any(pieces)
    first, *middle, last = pieces
    at = len(first)
    for piece in middle:
        if (at := value.find(piece, at)) < 0:
            return False
        at += len(piece)
    return value.startswith(first) and value[at:].endswith(last)
