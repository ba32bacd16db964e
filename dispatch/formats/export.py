"""A tool's input schema in the form that providers take: draft 2020-12, no $ref, and a plain object on top.

The export only guides the model. It may allow more than the real schema, which still judges every call.
"""

from functools import lru_cache
from typing import Any

from dispatch.formats.base import Json
from dispatch.values.dialects import Validator, enter, keywords, referred
from dispatch.values.schemas import Schema
from dispatch.values.subschemas import IN_PLACE, map_subschemas

# References that fan out double in size at each level.
MOST_INLINED = 500
_REFERENCES = {"$ref", "$dynamicRef", "$recursiveRef"}
_LEFT_OUT = {
    *("$anchor", "$comment", "$defs", "$dynamicAnchor", "$id", "$recursiveAnchor", "$schema", "$vocabulary"),
    *("definitions", "id", "x-mcp-header"),
}
_ANNOTATIONS = {"default", "deprecated", "description", "examples", "title"}
# What one of these means depends on the others beside it.
_INTERPLAYING = {
    *("properties", "patternProperties", "additionalProperties", "items", "prefixItems", "contains"),
    *("minContains", "maxContains", "if", "then", "else"),
}


@lru_cache(maxsize=10_000)
def exported(schema: Schema) -> Json:
    """Shared between requests: do not change it."""
    top = _flattened(_Inliner().inline(schema.validator, ()))
    others = top.pop("unevaluatedProperties", False)
    top.setdefault("additionalProperties", others)
    return top


class _Inliner:
    def __init__(self) -> None:
        self.room = MOST_INLINED

    def inline(self, part: Validator, around: tuple[int, ...]) -> Json:
        if not isinstance(part.schema, dict):
            return {} if part.schema else {"not": {}}
        around = (*around, id(part.schema))
        notes = {name: value for name, value in part.schema.items() if name in _ANNOTATIONS}
        own = {name: value for name, value in keywords(part).items() if name not in _LEFT_OUT | _REFERENCES}
        schema = map_subschemas(own | notes, lambda held: self.inline(enter(part, held), around))
        for target in referred(part):
            schema = _both(self._target(target, around), schema)
        return _modern(schema)

    def _target(self, target: Validator, around: tuple[int, ...]) -> Json:
        self.room -= 1
        # A recursive shape is shown inside itself once, which is enough to show how it goes on.
        if self.room >= 0 and around.count(id(target.schema)) < 2:
            return self.inline(target, around)
        stub = {name: value for name, value in keywords(target).items() if name in ("type", "title")}
        return _modern(stub | {"description": "The same shape as earlier in this schema."})


def _both(first: Json, second: Json) -> Json:
    """One schema that demands what both do. The second's description wins."""
    agree = all(first[name] == second[name] for name in (first.keys() & second.keys()) - _ANNOTATIONS)
    if first == second or (agree and not (first.keys() & _INTERPLAYING and second.keys() & _INTERPLAYING)):
        return first | second
    return {**second, "allOf": [first, *second.get("allOf", ())]}


def _modern(schema: Json) -> Json:
    if isinstance(schema.get("items"), list):
        schema["prefixItems"] = schema.pop("items")
        schema["items"] = schema.pop("additionalItems", {})
    for bound in ("minimum", "maximum"):
        exclusive = f"exclusive{bound.title()}"
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    for name, needs in schema.pop("dependencies", {}).items():
        schema.setdefault("dependentRequired" if isinstance(needs, list) else "dependentSchemas", {})[
            name
        ] = needs
    if "array" in schema.get("type", ()):
        schema.setdefault("items", {})  # OpenAI refuses an array without it
    return schema


def _flattened(schema: Any) -> Json:
    """Providers refuse a union or an intersection at the top, so its fields are gathered into one object."""
    schema = schema if isinstance(schema, dict) else {}
    top = {name: value for name, value in schema.items() if name not in (*IN_PLACE, "enum", "const")}
    top |= {"type": "object", "properties": dict(schema.get("properties", {}))}
    for name in top.get("required", ()):
        top["properties"].setdefault(name, {})
    for part in map(_flattened, schema.get("allOf", ())):
        _gather(top, [part], part.get("required", []))
    for union in ("anyOf", "oneOf"):
        if forms := [_flattened(form) for form in schema.get(union, ())]:
            needs = [form.get("required", []) for form in forms]
            _gather(top, forms, [name for name in needs[0] if all(name in each for each in needs)])
            choices = list(dict.fromkeys(" + ".join(each) for each in needs))
            if all(choices) and len(choices) > 1:
                top["description"] = (
                    f"{top.get('description', '')} Give one of: {'; '.join(choices)}.".strip()
                )
    conditional = [schema.get("if"), schema.get("then"), schema.get("else")]
    for part in filter(None, (*conditional, *schema.get("dependentSchemas", {}).values())):
        top["properties"] |= _flattened(part)["properties"] | top["properties"]
    return top


def _gather(top: Json, forms: list[Json], required: list[str]) -> None:
    choices: dict[str, list[Any]] = {}
    for form in forms:
        for name, schema in form["properties"].items():
            if schema not in choices.setdefault(name, []):
                choices[name].append(schema)
        if patterns := form.get("patternProperties"):
            top["patternProperties"] = patterns | top.get("patternProperties", {})
        others = form.get("additionalProperties", form.get("unevaluatedProperties", False))
        if others is not False:
            top.setdefault("additionalProperties", others)
    for name, schemas in choices.items():
        schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
        known = top["properties"].setdefault(name, schema)
        if isinstance(known, dict) and isinstance(schema, dict):
            top["properties"][name] = _both(schema, known)
    if required:
        top["required"] = list(dict.fromkeys((*top.get("required", ()), *required)))
