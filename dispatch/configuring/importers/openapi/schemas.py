"""From OpenAPI's schemas to JSON Schema 2020-12, for what a client sends."""

from collections.abc import Iterator
from typing import Any

from dispatch.configuring.importers.openapi.references import Json, References, Unconvertible
from dispatch.values.patterns import matcher
from dispatch.values.subschemas import subschemas

# A referenced schema with more parts than this goes to $defs, so that shared ones cannot multiply.
MOST_INLINED = 12
DROPPED = {
    *(
        "example",
        "examples",
        "xml",
        "externalDocs",
        "discriminator",
        "nullable",
        "writeOnly",
        "collectionFormat",
    ),
    *("$schema", "$id", "$anchor", "$recursiveAnchor", "$dynamicAnchor", "$defs", "definitions"),
}
HOLDS_ONE = {
    *("items", "additionalProperties", "not", "if", "then", "else", "contains", "propertyNames"),
    *("unevaluatedProperties", "unevaluatedItems"),
}
COMBINERS = ("allOf", "anyOf", "oneOf")
HOLDS_MAP = ("properties", "patternProperties", "dependentSchemas")
ANNOTATIONS = {"title", "description", "deprecated", "default", "readOnly"}
DEFS = "#/$defs/"


class Schemas:
    """Converts one description's schemas, each of them once. What it gives is shared: do not change it."""

    def __init__(self, refs: References) -> None:
        self.refs = refs
        self.unchecked_patterns: set[str] = set()
        self._is_3_1 = not str(refs.root.get("openapi", "3.0")).startswith("3.0")
        self._names: dict[str, str] = {}  # by reference
        self._definitions: Json = {}
        self._small: set[str] = set()
        self._needs: dict[str, set[str]] = {}

    def convert(self, schema: Any, within: tuple[str, ...] = ()) -> Any:
        if not isinstance(schema, dict):
            return schema
        if reference := self._reference_in(schema, within):
            converted = self._referred(reference, schema, within)
        else:
            converted = self._own(schema, within)
        return (
            _or_null(converted) if True in (schema.get("nullable"), schema.get("x-nullable")) else converted
        )

    def opened(self, schema: Any) -> Any:
        """A converted schema, or the definition that it merely names."""
        for _ in self._definitions:
            if not (
                isinstance(schema, dict) and "$ref" in schema and schema.keys() - {"$ref"} <= ANNOTATIONS
            ):
                break
            inner = self._definitions.get(schema["$ref"].removeprefix(DEFS))
            schema = (
                inner | {k: v for k, v in schema.items() if k != "$ref"} if isinstance(inner, dict) else inner
            )
        return schema

    def definitions_for(self, schema: Json) -> Json:
        names, waiting = set(), _named_in(schema)
        while waiting:
            names.add(name := waiting.pop())
            if name not in self._definitions:  # it failed while something that refers back to it did not
                self._define(next(each for each in self._names if self._names[each] == name), ())
            if name not in self._needs:
                self._needs[name] = _named_in(self._definitions[name])
            waiting |= self._needs[name] - names
        return {name: self._definitions[name] for name in sorted(names)}

    def forms(self, schema: Any, depth: int = 0) -> Iterator[Json]:
        """A converted schema, and each that it combines."""
        if isinstance(schema := self.opened(schema), dict) and depth < 10:
            yield schema
            for part in (part for key in COMBINERS for part in schema.get(key, ())):
                yield from self.forms(part, depth + 1)

    def shapes(self, schema: Any) -> set[str]:
        """Which of `array` and `object` a value may be."""
        telling = {"array": "items", "object": "properties"}
        forms = list(self.forms(schema))
        return {
            name
            for name, word in telling.items()
            for each in forms
            if name in each.get("type", ()) or word in each
        }

    def plain_fields(self, schema: Any) -> tuple[Json, list[str]] | None:
        """An object's properties and the required ones, when that is all there is to say about it."""
        known = {"type", "properties", "required", "allOf", "additionalProperties", *ANNOTATIONS}
        if not isinstance(schema := self.opened(schema), dict) or schema.keys() - known:
            return None
        is_open = schema.get("additionalProperties", False) is not False
        if is_open or schema.get("type", "object") not in ("object", ["object", "null"]):
            return None
        properties, required = dict(schema.get("properties", {})), list(schema.get("required", []))
        for part in schema.get("allOf", ()):
            if (fields := self.plain_fields(part)) is None:
                return None
            for name, each in fields[0].items():
                properties[name] = {"allOf": [properties[name], each]} if name in properties else each
            required += fields[1]
        return properties, required

    def _own(self, schema: Json, within: tuple[str, ...]) -> Json:
        converted = {
            key: self._keyword(key, value, within)
            for key, value in schema.items()
            if key not in DROPPED and not key.startswith("x-")
        }
        if "discriminator" in schema and "oneOf" in schema and "anyOf" not in schema:
            converted["anyOf"] = converted.pop(
                "oneOf"
            )  # the forms may overlap, since the tag tells them apart
        if converted.get("type") == "file":
            converted |= {"type": "string", "format": "binary"}
        if schema.get("format") == "int-or-string" and "type" in schema:
            converted["type"] = ["integer", "string"]
        if converted.get("type") in ("string", "integer", "boolean"):
            converted.pop("uniqueItems", None)  # Kubernetes says it of every parameter
        if not isinstance(converted.get("required", []), list):
            del converted["required"]
        self._drop_read_only(converted)
        self._drop_foreign_pattern(converted)
        for bound in ("Minimum", "Maximum"):
            if isinstance(exclusive := converted.get(f"exclusive{bound}"), bool):
                del converted[f"exclusive{bound}"]
                if exclusive and bound.lower() in converted:
                    converted[f"exclusive{bound}"] = converted.pop(bound.lower())
        if len(parts := converted.get("allOf", ())) == 1 and converted.keys() - {"allOf"} <= ANNOTATIONS:
            del converted["allOf"]  # 3.0's way to describe a reference
            return {**(parts[0] if isinstance(parts[0], dict) else {"allOf": parts}), **converted}
        return converted

    def _keyword(self, key: str, value: Any, within: tuple[str, ...]) -> Any:
        if key in HOLDS_ONE:
            return self.convert(value, within)
        if key in (*COMBINERS, "prefixItems"):
            return [self.convert(item, within) for item in self.refs.followed(value)]
        if key in HOLDS_MAP:
            return {
                name: self.convert(item, within) for name, item in self.refs.followed(value or {}).items()
            }
        if key in ("description", "title"):
            return self.refs.text(value)
        return self.refs.followed(value) if key in ("enum", "required") else value

    def _reference_in(self, schema: Json, within: tuple[str, ...]) -> str | None:
        """A $recursiveRef or $dynamicRef means the schema around it that has the anchor."""
        for word in ("$recursive", "$dynamic"):
            if isinstance(reference := schema.get(f"{word}Ref"), str):
                anchor = reference.removeprefix("#") or True
                around = [each for each in within if self.refs.target(each).get(f"{word}Anchor") == anchor]
                return around[-1] if around else within[-1] if within and anchor is True else reference
        return reference if isinstance(reference := schema.get("$ref"), str) else None

    def _referred(self, reference: str, schema: Json, within: tuple[str, ...]) -> Any:
        if reference not in self._names:
            stem = "".join(
                filter(str.isalnum, reference.rpartition("/")[2].encode("ascii", "ignore").decode())
            )
            self._names[reference] = f"{stem[-40:]}{len(self._names) + 1}"
        name = self._names[reference]
        if name not in self._definitions and reference not in within:
            self._define(reference, within)
        inner = self._definitions[name] if name in self._small else {"$ref": DEFS + name}
        beside = {key: value for key, value in schema.items() if not key.endswith(("$ref", "Ref"))}
        # Before 3.1, what stands beside a reference checks nothing.
        beside = self._own({k: v for k, v in beside.items() if self._is_3_1 or k in ANNOTATIONS}, within)
        if not beside:
            return inner
        return (
            inner | beside
            if isinstance(inner, dict) and beside.keys() <= ANNOTATIONS
            else {"allOf": [inner, beside]}
        )

    def _define(self, reference: str, within: tuple[str, ...]) -> None:
        name = self._names[reference]
        converted = self._definitions[name] = self.convert(self.refs.target(reference), (*within, reference))
        parts = list(_parts(converted))
        if len(parts) <= MOST_INLINED and not any("$ref" in each for each in parts):
            self._small.add(name)

    def _drop_read_only(self, schema: Json) -> None:
        """The service sets these, so a model is not asked for them."""
        for name, each in list(schema.get("properties", {}).items()):
            if isinstance(each := self.opened(each), dict) and each.get("readOnly") is True:
                del schema["properties"][name]
                if "required" in schema:
                    schema["required"] = [other for other in schema["required"] if other != name]

    def _drop_foreign_pattern(self, schema: Json) -> None:
        """One in Java's or Ruby's dialect is left to the service."""
        try:
            matcher(str(schema.get("pattern", "")))
        except ValueError:
            self.unchecked_patterns.add(schema.pop("pattern"))


def fields_of(schema: Any, refs: References, depth: int = 0) -> Json:
    """Every property that a schema, as written, may have. Empty when that cannot be told."""
    try:
        if not isinstance(schema := refs.followed(schema), dict) or depth > 5:
            return {}
        fields = dict(refs.at(schema, "properties") or {})
        for part in (part for key in COMBINERS for part in refs.at(schema, key) or ()):
            fields = fields_of(part, refs, depth + 1) | fields
    except Unconvertible:
        return {}
    return fields


def without_null(schema: Any) -> Any:
    """An optional list is often written as a list or null, and a URL has no null."""
    if not isinstance(schema, dict):
        return schema
    rest = {key: value for key, value in schema.items() if (key, value) != ("default", None)}
    if isinstance(rest.get("type"), list) and (types := [name for name in rest["type"] if name != "null"]):
        return rest | {"type": types[0] if len(types) == 1 else types}
    for key in COMBINERS:
        parts = [part for part in rest.get(key, ()) if part != {"type": "null"}]
        if len(parts) == 1 and rest.keys() <= {key, *ANNOTATIONS}:
            del rest[key]
            return without_null(parts[0] | rest)
    return rest


def _or_null(schema: Any) -> Any:
    """Authors mean null to pass, even beside an `enum` or an `allOf` that would refuse it."""
    if not isinstance(schema, dict):
        return schema
    if schema.keys() & {*COMBINERS, "$ref", "not", "const"}:
        notes = {key: value for key, value in schema.items() if key in ANNOTATIONS}
        return {"anyOf": [{k: v for k, v in schema.items() if k not in notes}, {"type": "null"}], **notes}
    widened = dict(schema)
    if isinstance(schema.get("type"), str) and schema["type"] != "null":
        widened["type"] = [schema["type"], "null"]
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        widened["enum"] = [*schema["enum"], None]
    return widened


def _parts(schema: Any) -> Iterator[Json]:
    waiting = [schema] if isinstance(schema, dict) else []
    while waiting:
        yield (part := waiting.pop())
        waiting += subschemas(part)


def _named_in(schema: Any) -> set[str]:
    return {each["$ref"].removeprefix(DEFS) for each in _parts(schema) if "$ref" in each}
