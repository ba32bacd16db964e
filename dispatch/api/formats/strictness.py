"""Schemas for providers' strict modes, which constrain the model as it writes.

A bound that a provider cannot enforce moves into the description. A schema that strict mode would make
unusable, such as one with a free-form object, is exported as not strict.
"""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from dispatch.api.formats.base import Json
from dispatch.values.strict import compact

_NOTES = {"description", "title"}
# What says which fields and items there are. It may stand only under its own type.
_SHAPES = {"object": {"properties", "required", "additionalProperties"}, "array": {"items"}}
_INEXPRESSIBLE = {"allOf", "patternProperties", "prefixItems", "then", "else", "dependentSchemas"}
_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", type(None): "null"}
_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
_NUMBER_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
_DEEPEST = 10
# OpenAI's are for one schema, Anthropic's for all the strict tools of a request.
_OPENAI_LIMITS = Counter(properties=5000, choices=1000, characters=120_000)
_ANTHROPIC_LIMITS = Counter(tools=20, optional=24, unions=16)


class _Inexpressible(Exception):
    pass


def for_openai(schema: Json) -> Json | None:
    rewriter = _Rewriter(_openai_enforces, all_required=True)
    strict = rewriter.top(schema)
    return strict if _within(rewriter.counts, _OPENAI_LIMITS) else None


def for_anthropic(schemas: list[Json]) -> list[Json | None]:
    """The first that fit in one request's limits are strict."""
    used: Counter[str] = Counter()
    results = []
    for schema in schemas:
        rewriter = _Rewriter(_anthropic_enforces, all_required=False)
        strict = rewriter.top(schema)
        if strict and _within(used + rewriter.counts, _ANTHROPIC_LIMITS):
            used += rewriter.counts
        else:
            strict = None
        results.append(strict)
    return results


def _openai_enforces(keyword: str, value: Any, types: list[str]) -> bool:
    if keyword == "enum":
        text = "".join(choice for choice in value if isinstance(choice, str))
        return not re.search(r'["\x00-\x1f]', text) and (len(value) <= 250 or len(text) <= 15_000)
    if keyword == "format":
        return "string" in types and value in _FORMATS
    if keyword in _NUMBER_BOUNDS:
        return "number" in types or "integer" in types
    return keyword in ("minItems", "maxItems") and "array" in types


def _anthropic_enforces(keyword: str, value: Any, types: list[str]) -> bool:
    if keyword == "format":
        return "string" in types and value in (*_FORMATS, "uri")
    return keyword == "enum" or (keyword == "minItems" and "array" in types and value <= 1)


def _within(counts: Counter[str], limits: Counter[str]) -> bool:
    return all(counts[name] <= most for name, most in limits.items())


class _Rewriter:
    def __init__(self, enforces: Callable[[str, Any, list[str]], bool], *, all_required: bool) -> None:
        self.enforces = enforces
        self.all_required = all_required
        self.counts = Counter(tools=1)

    def top(self, schema: Json) -> Json | None:
        try:
            return self._rewrite(schema, 1)
        except _Inexpressible:
            return None

    def _rewrite(self, schema: Any, depth: int) -> Json:
        if not isinstance(schema, dict) or depth > _DEEPEST or _INEXPRESSIBLE & schema.keys():
            raise _Inexpressible
        schema = _plain(schema)
        types = [schema["type"]] if isinstance(schema.get("type"), str) else schema.get("type", [])
        shapes = {keyword for name in types for keyword in _SHAPES.get(name, ())}
        if bool(types) == ("anyOf" in schema) or schema.keys() & {"properties", "items"} - shapes:
            raise _Inexpressible
        strict, moved = {}, {}
        for name, value in schema.items():
            if name in ("type", *_NOTES) or self.enforces(name, value, types):
                strict[name] = value
            elif name not in ("anyOf", *shapes):
                moved[name] = value
        if moved:
            strict["description"] = f"{schema.get('description', '')} {compact(moved)}".strip()
        choices = strict.get("enum", ())
        self.counts.update(
            choices=len(choices), characters=sum(map(len, map(str, choices))), unions=len(types) != 1
        )
        if "anyOf" in schema:
            strict["anyOf"] = [self._rewrite(form, depth) for form in schema["anyOf"]]
        if "array" in types:
            strict["items"] = self._rewrite(schema.get("items"), depth + 1)
        if "object" in types:
            strict |= self._fields(schema, depth)
        return strict

    def _fields(self, schema: Json, depth: int) -> Json:
        named, required = schema.get("properties", {}), schema.get("required", [])
        if schema.get("additionalProperties", not named) is not False or set(required) - named.keys():
            raise _Inexpressible
        fields = {name: self._rewrite(field, depth + 1) for name, field in named.items()}
        optional = [name for name in named if name not in required]
        self.counts.update(properties=len(named), optional=len(optional), characters=sum(map(len, named)))
        if self.all_required:
            fields |= {name: _or_null(fields[name], named[name]) for name in optional}
            required = list(named)
        return {"properties": fields, "required": required, "additionalProperties": False}


def _plain(schema: Json) -> Json:
    """One word for a union, and one for literals. Literals get one type, as Anthropic refuses a list."""
    if "oneOf" in schema and "anyOf" in schema:
        raise _Inexpressible
    plain = {"anyOf" if name == "oneOf" else name: value for name, value in schema.items() if name != "const"}
    choices = [schema["const"]] if "const" in schema else schema.get("enum")
    if choices is None:
        return plain
    if "anyOf" in plain or not all(type(choice) in _TYPES for choice in choices):
        raise _Inexpressible
    declared = plain.pop("type", list(_TYPES.values()))
    by_type: dict[str, list[Any]] = {}
    for choice in choices:
        name = _TYPES[type(choice)]
        name = "number" if name == "integer" and "type" in schema and "number" in declared else name
        if name in declared:
            by_type.setdefault(name, []).append(choice)
    forms = [{"type": name} | ({} if name == "null" else {"enum": each}) for name, each in by_type.items()]
    if not forms:
        raise _Inexpressible
    plain.pop("enum", None)
    return plain | (forms[0] if len(forms) == 1 else {"anyOf": forms})


def _or_null(strict: Json, original: Json) -> Json:
    if any("null" in form.get("type", ()) for form in strict.get("anyOf", [strict])):
        # The model could not leave this field out, and null may mean "clear it".
        if original.get("default", ...) is not None:
            raise _Inexpressible
        return strict
    notes: Json = {name: strict.pop(name) for name in ("description", "title") if name in strict}
    return {**notes, "anyOf": [*strict.get("anyOf", [strict]), {"type": "null"}]}
