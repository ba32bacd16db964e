"""Fitting a schema into a budget. Words go first, then optional fields, the most deeply nested first.

A required field always stays, and every cut is marked. What is left allows all that the whole does.
"""

import heapq
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any

from dispatch.catalog.listing.inlining import opened
from dispatch.policy.facts import Json
from dispatch.values.strict import compact
from dispatch.values.subschemas import map_subschemas, subschemas

NOTICE = "[Shortened: this schema has cuts, marked like this or with …. Calls are checked against the whole.]"
# The longest description of a top-level field, on each try. It halves at each level below.
WORDINESS = (1600, 400)
LEAST_WORDINESS = 200
SHORTEST_DESCRIPTION = 50
LONGEST_VALUE = 100
LONGEST_ENUM = 500
LONGEST_NAMES = 200

_DECORATION = {"example", "examples", "externalDocs", "title", "xml", "discriminator"}
# These could refuse a good value once the parts that they rest on are looser.
_CONDITIONS = {
    *("not", "if", "then", "else", "dependentSchemas", "contains", "minContains", "maxContains"),
    *("unevaluatedProperties", "unevaluatedItems"),
}


class _Full(Exception):
    pass


def within(schema: Json, most_bytes: int) -> Json:
    """More than `most_bytes` only if the required fields alone are."""
    with suppress(_Full):
        return _Budget(most_bytes).whole(schema)
    most_bytes -= _size(NOTICE) + _size("description") + 2
    shown = None
    for wordiness in WORDINESS:
        with suppress(_Full):
            shown = shown or _Budget(most_bytes).whole(schema, wordiness)
    return _noted(shown or _Pruner(most_bytes).prune(schema), NOTICE)


class _Budget:
    def __init__(self, most_bytes: int) -> None:
        self.room = most_bytes

    def whole(self, schema: Json, wordiness: int | None = None, depth: int = 0) -> Json:
        """With every field, and with fewer words if `wordiness` is given."""
        schema = _with_items(opened(schema))
        if wordiness:
            schema = _terse(schema, wordiness, depth)
        self.room -= _own_size(schema)
        if self.room < 0:
            raise _Full
        depth += "properties" in schema
        return map_subschemas(schema, lambda held: self.whole(held, wordiness, depth))


class _Pruner:
    """Shows what is required, and then adds the optional parts that fit, nearest first."""

    def __init__(self, most_bytes: int) -> None:
        self.room = most_bytes
        self.may_overflow = True
        self.order = count()
        self.found: list[tuple[int, int, int, Callable[[], None]]] = []  # rank, depth, order, how to add it
        self.wholes: list[tuple[Json, Json]] = []  # each part that is shown, and what it is a part of

    def prune(self, schema: Json) -> Json:
        top = self._show(schema, 0, 0, set())
        self.may_overflow = False
        waiting = sorted(self.found)
        while waiting and self.room > 0:
            *_, add = heapq.heappop(waiting)
            room, self.found = self.room, []
            try:
                add()
            except _Full:
                self.room = room
                continue
            for each in self.found:
                heapq.heappush(waiting, each)
        for shown, whole in self.wholes:
            shown.update(_marked(shown, whole))
        return top

    def _show(self, schema: Json, rank: int, depth: int, needed: set[str]) -> Json:
        """`rank`: how many optional fields lead here. `needed`: what the schemas around this one require."""
        whole = _terse(_unconditional(_with_items(opened(schema))), LEAST_WORDINESS, depth)
        needed, fields = needed | _required(whole), whole.get("properties", {})
        shown = {name: held for name, held in whole.items() if name not in ("anyOf", "allOf")}
        if fields:
            shown["properties"] = {name: held for name, held in fields.items() if name in needed}
        self._spend(_own_size(_marked(shown, whole)))
        inner = depth + bool(fields)
        shown = map_subschemas(shown, lambda held: self._show(held, rank, inner, set()))

        def add_forms(keyword: str) -> None:
            held = {keyword: whole[keyword]}
            self._spend(_own_size(held))
            shown.update(map_subschemas(held, lambda form: self._show(form, rank, depth, needed)))

        def add_field(name: str) -> None:
            held = fields[name]
            self._spend(_size(name) + 2 + (0 if isinstance(held, dict) else _size(held)))
            shown["properties"][name] = (
                self._show(held, rank + 1, inner, set()) if isinstance(held, dict) else held
            )

        if "allOf" in whole:
            add_forms("allOf")
        if "anyOf" in whole:
            self.found.append((rank, depth, next(self.order), partial(add_forms, "anyOf")))
        for name in fields:
            if name not in needed:
                self.found.append((rank + 1, inner, next(self.order), partial(add_field, name)))
        self.wholes.append((shown, whole))
        return shown

    def _spend(self, size: int) -> None:
        self.room -= size
        if self.room < 0 and not self.may_overflow:
            raise _Full


def _marked(shown: Json, whole: Json) -> Json:
    """With its fields in their order, and a note of what is missing."""
    if fields := whole.get("properties"):
        kept = {name: shown["properties"][name] for name in fields if name in shown["properties"]}
        shown = shown | {"properties": kept}
        if hidden := [name for name in fields if name not in kept]:
            # A name alone is cheap, and the model that sends it is told what is wrong.
            names = ", ".join(hidden)
            names = names if len(names) <= LONGEST_NAMES else f"{names[:LONGEST_NAMES].rpartition(',')[0]}, …"
            note = f"[Shortened: {len(hidden)} more optional: {names}]"
            shown = _noted(shown, note) | {"additionalProperties": True}
    if "anyOf" in whole.keys() - shown.keys():
        shown = _noted(shown, f"[Shortened: its {len(whole['anyOf'])} forms are not shown.]")
    return shown


def _required(schema: Json) -> set[str]:
    """With those that only some of its forms require."""
    parts = subschemas({name: schema[name] for name in ("allOf", "anyOf", "oneOf") if name in schema})
    return set(schema.get("required", ())).union(*(_required(opened(part)) for part in parts))


def _unconditional(schema: Json) -> Json:
    kept = {name: held for name, held in schema.items() if name not in _CONDITIONS}
    if "oneOf" in kept:
        kept.setdefault("anyOf", kept.pop("oneOf"))
    return _noted(kept, "[Shortened: it has more conditions.]") if len(kept) < len(schema) else kept


def _terse(schema: Json, wordiness: int, depth: int) -> Json:
    kept = {name: held for name, held in schema.items() if name not in _DECORATION and name[:2] != "x-"}
    longest = wordiness >> max(depth - 1, 0)
    if (text := " ".join(kept.pop("description", "").split())) and longest >= SHORTEST_DESCRIPTION:
        kept["description"] = text if len(text) <= longest else f"{text[:longest].rsplit(' ', 1)[0]}…"
    if _size(kept.get("default")) > LONGEST_VALUE:
        del kept["default"]
    if wordiness > LEAST_WORDINESS:
        return kept
    if len(kept.get("pattern", "")) > LONGEST_VALUE:
        kept = _noted(
            {name: held for name, held in kept.items() if name != "pattern"}, "[Shortened: it has a pattern.]"
        )
    if _size(kept.get("enum")) > LONGEST_ENUM:
        choices = kept.pop("enum")
        some = compact(choices[:3])[:LONGEST_VALUE]
        kept = _noted(kept, f"[Shortened: one of {len(choices)} values, such as {some}.]")
    return kept


def _with_items(schema: Json) -> Json:
    """OpenAI refuses an array without them."""
    return schema | {"items": schema.get("items", {})} if "array" in schema.get("type", ()) else schema


def _noted(schema: Json, note: str) -> Json:
    return schema | {"description": f"{schema.get('description', '')} {note}".strip()}


def _own_size(schema: Json) -> int:
    """Without the schemas that it holds."""
    held: list[Json] = []
    return _size(map_subschemas(schema, held.append)) - len("null") * len(held)


def _size(value: Any) -> int:
    return len(compact(value).encode(errors="replace"))
