"""From OpenAPI's schemas to JSON Schema 2020-12, for what a client sends."""

from typing import Any
from urllib.parse import unquote

from dispatch.config.problems import some

# Past this many parts, a referenced schema goes to $defs, so that shared ones cannot multiply.
MOST_INLINED = 300
MOST_PARTS = 5000
DROPPED = (
    "example",
    "examples",
    "xml",
    "externalDocs",
    "discriminator",
    "nullable",
    "writeOnly",
    "$schema",
    "$id",
)
HOLDS_ONE = (
    "items",
    "additionalProperties",
    "not",
    "if",
    "then",
    "else",
    "contains",
    "propertyNames",
    "unevaluatedProperties",
    "unevaluatedItems",
)
HOLDS_LIST = ("allOf", "anyOf", "oneOf", "prefixItems")
HOLDS_MAP = ("properties", "patternProperties", "dependentSchemas")
ANNOTATIONS = {"title", "description", "deprecated", "default", "readOnly"}

Json = dict[str, Any]


class Unconvertible(Exception):
    """Says why an operation, or a part of one, cannot be a tool."""


def resolved(spec: Json, part: Any) -> Any:
    """`part`, or what it refers to. Nothing outside the file is ever fetched."""
    seen: list[str] = []
    while isinstance(part, dict) and isinstance(reference := part.get("$ref"), str):
        if reference in seen:
            raise Unconvertible(f"references form a circle: {some(seen)}")
        seen.append(reference)
        part = _target(spec, reference)
    return part


def _target(spec: Json, reference: str) -> Any:
    if not reference.startswith("#/"):
        raise Unconvertible(f"it refers to {reference}, outside this file; bundle the description first")
    found: Any = spec
    for step in unquote(reference).split("/")[1:]:
        step = step.replace("~1", "/").replace("~0", "~")
        try:
            found = found[int(step) if isinstance(found, list) else step]
        except (LookupError, TypeError, ValueError):
            raise Unconvertible(f"it refers to {reference}, which the file does not have") from None
    return found


class Schemas:
    """Converts the schemas of one operation. `definitions` gathers those that cannot be inlined."""

    def __init__(self, spec: Json) -> None:
        self.spec = spec
        self.definitions: Json = {}
        self._names: dict[str, str] = {}
        self._parts = 0
        self._is_3_0 = str(spec["openapi"]).startswith("3.0")

    def convert(self, schema: Any, within: tuple[str, ...] = ()) -> Any:
        self._parts += 1
        if self._parts > MOST_PARTS:
            raise Unconvertible(f"its schemas have more than {MOST_PARTS:,} parts, too many for a prompt")
        if not isinstance(schema, dict):
            return schema
        if "$ref" in schema:
            return self._referred(schema, within)
        converted = {
            key: self._keyword(key, value, within)
            for key, value in schema.items()
            if key not in DROPPED and not key.startswith("x-")
        }
        _drop_read_only(converted)
        for bound in ("Minimum", "Maximum"):
            if isinstance(exclusive := converted.get(f"exclusive{bound}"), bool):
                del converted[f"exclusive{bound}"]
                if exclusive and bound.lower() in converted:
                    converted[f"exclusive{bound}"] = converted.pop(bound.lower())
        if schema.get("nullable") is True and isinstance(converted.get("type"), str):
            converted["type"] = [converted["type"], "null"]
        return converted

    def _keyword(self, key: str, value: Any, within: tuple[str, ...]) -> Any:
        if key in HOLDS_ONE:
            return self.convert(value, within)
        if key in HOLDS_LIST:
            return [self.convert(item, within) for item in value]
        if key in HOLDS_MAP:
            return {name: self.convert(item, within) for name, item in value.items()}
        return value

    def _referred(self, schema: Json, within: tuple[str, ...]) -> Any:
        reference = schema["$ref"]
        target = _target(self.spec, reference)
        if reference in within or (within and self._parts > MOST_INLINED):
            inner = {"$ref": f"#/$defs/{self._define(reference, target)}"}
        else:
            inner = self.convert(target, (*within, reference))
        # OpenAPI 3.0 ignores whatever stands beside a reference.
        beside = (
            {} if self._is_3_0 else self.convert({k: v for k, v in schema.items() if k != "$ref"}, within)
        )
        if not beside:
            return inner
        return (
            inner | beside
            if isinstance(inner, dict) and beside.keys() <= ANNOTATIONS
            else {"allOf": [inner], **beside}
        )

    def _define(self, reference: str, target: Any) -> str:
        if reference not in self._names:
            stem = "".join(
                filter(str.isalnum, reference.rpartition("/")[2].encode("ascii", "ignore").decode())
            )
            name = self._names[reference] = f"{stem}{len(self._names) + 1}"
            self.definitions[name] = self.convert(target, (reference,))
        return self._names[reference]


def _drop_read_only(schema: Json) -> None:
    """The service sets these, so a model is not asked for them."""
    properties = schema.get("properties", {})
    for name in [
        name for name, each in properties.items() if isinstance(each, dict) and each.get("readOnly")
    ]:
        del properties[name]
        if "required" in schema:
            schema["required"] = [other for other in schema["required"] if other != name]


def plain_fields(schema: Any) -> tuple[Json, list[str]] | None:
    """An object's properties and the required ones, when that is all there is to say about it."""
    known = {"type", "properties", "required", "allOf", "additionalProperties", *ANNOTATIONS}
    if (
        not isinstance(schema, dict)
        or schema.keys() - known
        or schema.get("additionalProperties", False) is not False
    ):
        return None
    if schema.get("type", "object") not in ("object", ["object", "null"]):
        return None
    properties, required = dict(schema.get("properties", {})), list(schema.get("required", []))
    for part in schema.get("allOf", ()):
        if (fields := plain_fields(part)) is None or fields[0].keys() & properties.keys():
            return None
        properties |= fields[0]
        required += fields[1]
    return properties, required
