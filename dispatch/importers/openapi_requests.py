"""One operation's parameters and body, as a tool's arguments and the request that they fill."""

import json
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from dispatch.importers.openapi_schemas import (
    ANNOTATIONS,
    Json,
    Schemas,
    Unconvertible,
    plain_fields,
    resolved,
)

FORM = "application/x-www-form-urlencoded"
# OpenAPI says to ignore the first three, and the gateway sets the others.
NOT_ARGUMENTS = ("accept", "content-type", "authorization", "idempotency-key", "traceparent")
SEPARATORS = {"form": ",", "spaceDelimited": " ", "pipeDelimited": "|"}
COMBINERS = ("anyOf", "oneOf", "allOf")
# Words that CEL does not take after a dot.
RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace"
    "|return|var|void|while"
)


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    spec: Json
    shared: Json  # the path's own entry
    entry: Json

    @property
    def label(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def parameters(self) -> list[Json]:
        listed = [*self.shared.get("parameters", ()), *self.entry.get("parameters", ())]
        found = [resolved(self.spec, each) for each in listed]
        return list({(each["in"], each["name"]): each for each in found}.values())

    @property
    def tags(self) -> list[str]:
        listed = self.entry.get("tags") or []
        return list(map(str, listed if isinstance(listed, list) else [listed]))

    def inherited(self, key: str) -> Any:
        return next((each[key] for each in (self.entry, self.shared, self.spec) if key in each), None)


def is_json(media_type: str) -> bool:
    return media_type.partition(";")[0].strip().lower().endswith(("/json", "+json", "*/*"))


def reading(name: str, *, optional: bool = False) -> str:
    """The expression for an argument."""
    mark = "?" if optional else ""
    is_word = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not RESERVED.fullmatch(name)
    return f"args.{mark}{name}" if is_word else f"args[{mark}{json.dumps(name)}]"


class RequestBuilder:
    def __init__(self, operation: Operation, *, supplied_headers: set[str]) -> None:
        self.operation = operation
        self.notes: list[str] = []
        self.path_arguments: dict[str, str] = {}  # by the name in the path
        self.headers: dict[str, str] = {}
        self.body: str | None = None
        self.body_fields: list[str] = []
        self.is_form = False
        self._schemas = Schemas(operation.spec)
        self._properties: Json = {}
        self._required: list[str] = []
        self._pairs: list[str] = []
        self._query: list[str] = []
        for parameter in operation.parameters:
            if parameter["in"] != "header" or parameter["name"].lower() not in {
                *NOT_ARGUMENTS,
                *supplied_headers,
            }:
                self._add_or_leave_out(parameter)
        # Arguments that the URL does not use are sent on by default, and these already have a place.
        self._has_header_arguments = bool(self.headers)
        self._add_body(resolved(operation.spec, operation.entry.get("requestBody", {})))

    def input(self) -> Json:
        parts = {
            "properties": self._properties,
            "required": self._required,
            "$defs": self._schemas.definitions,
        }
        return {"type": "object", **{key: value for key, value in parts.items() if value}}

    def http(self, base_url: str) -> Json:
        method = self.operation.method
        url = (
            base_url
            + self.with_arguments(self.operation.path)
            + ("?" + "&".join(self._pairs) if self._pairs else "")
        )
        http: Json = {"method": method, "url": url}
        takes_body = method in ("POST", "PUT", "PATCH")
        if self._query or (self._has_header_arguments and not takes_body and not self.body):
            http["query"] = "{" + ", ".join(self._query) + "}"
        if self.is_form:
            http["encoding"] = "form"
        if self.body or takes_body:
            http["body"] = self.body or "null"
        return http | ({"headers": self.headers} if self.headers else {})

    def with_arguments(self, path: str) -> str:
        def placeholder(match: re.Match[str]) -> str:
            if match[1] not in self.path_arguments:
                raise Unconvertible(f"its path has {match[0]}, which is not among its parameters")
            return _placeholder(self.path_arguments[match[1]])

        return re.sub(r"\{([^{}]*)\}", placeholder, path)

    def _add_or_leave_out(self, parameter: Json) -> None:
        try:
            self._add_parameter(parameter)
        except Unconvertible as reason:
            if parameter.get("required") or parameter["in"] == "path":
                raise Unconvertible(f"the parameter {parameter['name']}: {reason}") from None
            self.notes.append(f"left out the optional parameter {parameter['name']}: {reason}")

    def _add_parameter(self, parameter: Json) -> None:
        place, wire_name = parameter["in"], parameter["name"]
        if place not in ("path", "query", "header") or "content" in parameter:
            raise Unconvertible("parameters in cookies or with their own media type are not supported")
        schema = self._schemas.convert(parameter.get("schema", {"type": "string"}))
        style = parameter.get("style", "form" if place == "query" else "simple")
        if _shape(schema) != "value":
            schema = _without_null(schema)
        shape = _shape(schema)
        is_simple = shape == "value" and style in ("form", "simple")
        is_list = shape == "array" and style in SEPARATORS and _shape(schema.get("items")) == "value"
        if not (is_simple or (place == "query" and (is_list or style == "deepObject"))):
            raise Unconvertible(f"a {place} {shape} in the style {style} is not supported")
        if isinstance(schema, dict) and parameter.get("description"):
            schema = {**schema, "description": parameter["description"]}
        required = bool(parameter.get("required")) or place == "path"
        name = self._add_argument(wire_name, schema, required)
        if place == "path":
            self.path_arguments[wire_name] = name
        elif place == "header":
            self.headers[wire_name] = _placeholder(name)
        elif is_simple:
            self._pairs.append(f"{quote(wire_name, safe='')}={_placeholder(name)}")
        else:
            is_joined = is_list and not parameter.get("explode", style == "form")
            self._query.append(_entry(wire_name, name, required, SEPARATORS[style] if is_joined else ""))

    def _add_argument(self, wire_name: str, schema: Any, required: bool) -> str:
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", wire_name).strip("_")[:60] or "value"
        while name in self._properties:
            name += "_"
        self._properties[name] = schema
        self._required += [name] * required
        return name

    def _add_body(self, body: Json) -> None:
        content, required = body.get("content", {}), bool(body.get("required"))
        usable = [each for each in content if is_json(each)] + [
            each for each in content if each.startswith(FORM)
        ]
        if self.operation.method in ("GET", "HEAD") or not usable:
            if content and (required or self.operation.method not in ("GET", "HEAD")):
                raise Unconvertible(f"its {', '.join(content)} body cannot be sent with this kind of tool")
            return
        media_type, self.is_form = usable[0], usable[0].startswith(FORM)
        if not self.is_form and media_type != "application/json" and "*" not in media_type:
            self.headers["Content-Type"] = media_type
        schema = self._schemas.convert(content[media_type].get("schema", {}))
        properties, needed = plain_fields(schema) or ({}, [])
        if self.is_form:
            self._note_lists(properties, content[media_type].get("encoding", {}))
        if properties and not properties.keys() & self._properties.keys():
            entries = [
                _entry(key, self._add_argument(key, each, key in needed), key in needed)
                for key, each in properties.items()
            ]
            self.body, self.body_fields = "{" + ", ".join(entries) + "}", list(properties)
        else:
            name = self._add_argument("body", schema, required)
            self.body = reading(name) if required else f"{reading(name, optional=True)}.orValue({{}})"

    def _note_lists(self, properties: Json, encodings: Json) -> None:
        for name, schema in properties.items():
            if _shape(schema) != "value" and encodings.get(name, {}).get("style") != "deepObject":
                self.notes.append(
                    f"{name} is sent with brackets, as in {name}[0]; check that the service takes that"
                )


def _shape(schema: Any) -> str:
    """`union` is a choice in which some are lists or objects."""
    if not isinstance(schema, dict):
        return "value"
    declared = next((name for name in ("array", "object") if name in schema.get("type", ())), None)
    parts = (part for key in COMBINERS for part in schema.get(key, ()))
    return declared or ("union" if any(_shape(part) != "value" for part in parts) else "value")


def _without_null(schema: Json) -> Json:
    """An optional list is often written as a list or null, and a URL has no null."""
    rest = {key: value for key, value in schema.items() if (key, value) != ("default", None)}
    if isinstance(rest.get("type"), list):
        types = [name for name in rest["type"] if name != "null"]
        return rest | {"type": types[0] if len(types) == 1 else types}
    for key in COMBINERS:
        parts = [part for part in rest.get(key, ()) if part != {"type": "null"}]
        if len(parts) == 1 and rest.keys() <= {key, *ANNOTATIONS}:
            del rest[key]
            return _without_null(parts[0] | rest)
    return rest


def _placeholder(name: str) -> str:
    return "{args.version}" if name == "version" else f"{{{name}}}"


def _entry(wire_name: str, name: str, required: bool, separator: str = "") -> str:
    """One entry of a CEL map. An optional one is there only when its argument is."""
    value = reading(name, optional=not required)
    if separator:
        joining = f'map(item, string(item)).join("{separator}")'
        value += f".{joining}" if required else f".optMap(items, items.{joining})"
    return f"{'' if required else '?'}{json.dumps(wire_name, ensure_ascii=False)}: {value}"
