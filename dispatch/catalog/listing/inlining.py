"""A schema in draft 2020-12, with fields under their aliases, and each $ref followed only when wanted."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from dispatch.policy.facts import Json
from dispatch.values.dialects import Validator, enter, keywords, referred
from dispatch.values.names import renamed
from dispatch.values.strict import StrictError, compact
from dispatch.values.subschemas import map_subschemas
from secondkey_common.caching import cached_property

# References that fan out double in size at each level.
MOST_FOLLOWED = 2000
DEEPEST = 60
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


class Inliner:
    def __init__(self, aliases: dict[str, str]) -> None:
        self.aliases = aliases
        self.room = MOST_FOLLOWED

    def inline(self, part: Validator, around: tuple[int, ...] = ()) -> Json:
        """Wherever it has a `$ref`, that is a list of `Reference`, for `opened` to follow."""
        if not isinstance(part.schema, dict):
            return {} if part.schema else {"not": {}}
        around = (*around, id(part.schema))
        notes = {name: value for name, value in part.schema.items() if name in _ANNOTATIONS}
        own = {name: value for name, value in keywords(part).items() if name not in _LEFT_OUT | _REFERENCES}
        schema = _modern(map_subschemas(own | notes, lambda held: self.inline(enter(part, held), around)))
        if targets := referred(part):
            schema["$ref"] = [Reference(id(target.schema), target, around, self) for target in targets]
        return _aliased(schema, self.aliases) if self.aliases else schema


@dataclass(frozen=True)
class Reference:
    identity: int
    target: Validator = field(compare=False)
    around: tuple[int, ...] = field(compare=False)
    inliner: Inliner = field(compare=False)

    @cached_property
    def followed(self) -> Json:
        self.inliner.room -= 1
        # A recursive shape is shown inside itself once, which is enough to show how it goes on.
        is_repeat = self.around.count(self.identity) > 1
        if not is_repeat and self.inliner.room >= 0 and len(self.around) < DEEPEST:
            return opened(self.inliner.inline(self.target, self.around))
        stub = {name: value for name, value in keywords(self.target).items() if name in ("type", "title")}
        said = (
            "The same shape as earlier in this schema."
            if is_repeat
            else "[Shortened: its shape is not shown.]"
        )
        return stub | {"description": said}


def opened(schema: Json) -> Json:
    """With its own references followed, and not yet those of what it holds."""
    result = {name: value for name, value in schema.items() if name not in ("$ref", "allOf")}
    parts = [reference.followed for reference in schema.get("$ref", ())]
    for part in (*parts, *(opened(each) for each in schema.get("allOf", ()) if isinstance(each, dict))):
        result = both(part, result)
    return result


def both(first: Json, second: Json) -> Json:
    """One schema that demands what both do. The second's description wins."""
    shared = (first.keys() & second.keys()) - _ANNOTATIONS
    agree = all(first[name] == second[name] for name in shared)
    if first == second or (agree and not (first.keys() & _INTERPLAYING and second.keys() & _INTERPLAYING)):
        return first | second
    if _are_parts_of_one_object(first, second) and all(
        first[name] == second[name] for name in shared - {"properties", "required"}
    ):
        fields = {**first.get("properties", {})}
        for name, held in second.get("properties", {}).items():
            fields[name] = held if fields.get(name, held) == held else {"allOf": [fields[name], held]}
        required = list(dict.fromkeys((*first.get("required", ()), *second.get("required", ()))))
        return first | second | {"properties": fields} | ({"required": required} if required else {})
    return {**second, "allOf": [first, *second.get("allOf", ())]}


def _are_parts_of_one_object(first: Json, second: Json) -> bool:
    return (first.keys() | second.keys()) & _INTERPLAYING == {"properties"}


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
    return schema


def _aliased(schema: Json, aliases: dict[str, str]) -> Json:
    def each(names: list[str]) -> list[str]:
        return [aliases.get(name, name) for name in names]

    if "properties" in schema:
        schema["properties"] = {
            aliases.get(name, name): _standing_for(name, held) if name in aliases else held
            for name, held in schema["properties"].items()
        }
    if "required" in schema:
        schema["required"] = each(schema["required"])
    for keyword in schema.keys() & {"dependentRequired", "dependentSchemas"}:
        schema[keyword] = {
            aliases.get(name, name): each(needs) if isinstance(needs, list) else needs
            for name, needs in schema[keyword].items()
        }
    for keyword in schema.keys() & {"const", "default", "enum", "examples"}:
        with suppress(StrictError):
            schema[keyword] = renamed(schema[keyword], aliases)
    schema.pop("propertyNames", None)  # it is about the fields' own names
    return schema


def _standing_for(name: str, held: Any) -> Any:
    """Descriptions and upstreams' errors still use the field's own name."""
    if not isinstance(held, dict):
        return held
    said = opened(held).get("description", "")
    return held | {"description": f"Stands for {compact(name)}. {said}".strip()}
