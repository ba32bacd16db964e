"""Schemas for providers' strict modes, which constrain the model as it writes.

A bound that a provider cannot enforce moves into the description. A schema that strict mode would make
unusable, such as one with a free-form object, is exported as not strict.
"""

from collections import Counter
from typing import Any

from dispatch.formats.base import Json
from dispatch.values.strict import compact

_STRUCTURE = {"type", "properties", "required", "items", "anyOf", "enum", "const", "description", "title"}
_OPENAI_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"}
_INEXPRESSIBLE = {"allOf", "patternProperties", "prefixItems"}
_DEEPEST = 10
# OpenAI's are for one schema, Anthropic's for all the strict tools of a request.
_OPENAI_LIMITS = Counter(properties=5000, choices=1000)
_ANTHROPIC_LIMITS = Counter(tools=20, optional=24, unions=16)


class _Inexpressible(Exception):
    pass


def for_openai(schema: Json) -> Json | None:
    rewriter = _Rewriter(_STRUCTURE | _OPENAI_BOUNDS, all_required=True)
    strict = rewriter.top(schema)
    return strict if _within(rewriter.counts, _OPENAI_LIMITS) else None


def for_anthropic(schemas: list[Json]) -> list[Json | None]:
    """The first that fit in one request's limits are strict."""
    used: Counter[str] = Counter()
    results = []
    for schema in schemas:
        rewriter = _Rewriter(_STRUCTURE, all_required=False)
        strict = rewriter.top(schema)
        if strict and _within(used + rewriter.counts, _ANTHROPIC_LIMITS):
            used += rewriter.counts
        else:
            strict = None
        results.append(strict)
    return results


def _within(counts: Counter[str], limits: Counter[str]) -> bool:
    return all(counts[name] <= most for name, most in limits.items())


class _Rewriter:
    def __init__(self, supported: set[str], *, all_required: bool) -> None:
        self.supported = supported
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
        schema = {"anyOf" if name == "oneOf" else name: value for name, value in schema.items()}
        if ("type" in schema) == ("anyOf" in schema):
            raise _Inexpressible
        strict = {name: value for name, value in schema.items() if name in self.supported}
        moved = {k: v for k, v in schema.items() if k not in self.supported and k != "additionalProperties"}
        if moved:
            strict["description"] = f"{schema.get('description', '')} {compact(moved)}".strip()
        self.counts.update(
            choices=len(schema.get("enum", ())), unions=not isinstance(schema.get("type"), str)
        )
        if "anyOf" in schema:
            strict["anyOf"] = [self._rewrite(form, depth) for form in schema["anyOf"]]
        if "items" in schema:
            strict["items"] = self._rewrite(schema["items"], depth + 1)
        if "object" in schema.get("type", ()):
            strict |= self._fields(schema, depth)
        return strict

    def _fields(self, schema: Json, depth: int) -> Json:
        named, required = schema.get("properties", {}), schema.get("required", [])
        if schema.get("additionalProperties", not named) is not False or set(required) - named.keys():
            raise _Inexpressible
        fields = {name: self._rewrite(field, depth + 1) for name, field in named.items()}
        optional = [name for name in named if name not in required]
        self.counts.update(properties=len(named), optional=len(optional))
        if self.all_required:
            fields |= {name: _or_null(fields[name], named[name]) for name in optional}
            required = list(named)
        return {"properties": fields, "required": required, "additionalProperties": False}


def _or_null(strict: Json, original: Json) -> Json:
    if any("null" in form.get("type", ()) for form in strict.get("anyOf", [strict])):
        # The model could not leave this field out, and null may mean "clear it".
        if original.get("default", ...) is not None:
            raise _Inexpressible
        return strict
    notes: Json = {name: strict.pop(name) for name in ("description", "title") if name in strict}
    return {**notes, "anyOf": [*strict.get("anyOf", [strict]), {"type": "null"}]}
