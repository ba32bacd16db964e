"""One operation's parameters and body, as a tool's arguments and the request that they fill."""

import json
import re
from collections.abc import Collection
from typing import Any
from urllib.parse import quote

from dispatch.configuring.importers.openapi.bodies import Body, body_of, style_entry
from dispatch.configuring.importers.openapi.description import PARAMETER, Operation, is_json
from dispatch.configuring.importers.openapi.references import Json, Unconvertible
from dispatch.configuring.importers.openapi.schemas import Schemas, without_null
from dispatch.kinds.http.bodies import CONTENT_TYPES
from dispatch.kinds.http.styles import STYLES_OF
from sandbox.egress.requests import METHOD_OVERRIDES, OWN_HEADERS

# OpenAPI says to ignore the first three, and the gateway sets the others.
NOT_ARGUMENTS = {
    "accept",
    "content-type",
    "authorization",
    "idempotency-key",
    "traceparent",
    *OWN_HEADERS,
    *METHOD_OVERRIDES,
}
# Words that CEL does not take after a dot.
RESERVED = re.compile(
    "true|false|null|in|as|break|const|continue|else|for|function|if|import|let|loop|package|namespace"
    "|return|var|void|while"
)
# So that DateSent< and DateSent> stay apart, and say what they mean.
SIGNS = {"<=": "_lte", ">=": "_gte", "<": "_lt", ">": "_gt", "!": "_not"}


def reading(name: str, *, optional: bool = False, of: str = "args") -> str:
    """The expression for an argument, or for a field of something else."""
    mark = "?" if optional else ""
    is_word = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not RESERVED.fullmatch(name)
    return f"{of}.{mark}{name}" if is_word else f"{of}[{mark}{quoted(name)}]"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def placeholder(name: str) -> str:
    return "{args.version}" if name == "version" else f"{{{name}}}"


class RequestBuilder:
    def __init__(
        self, operation: Operation, schemas: Schemas, *, left_out: Collection[tuple[str, str]]
    ) -> None:
        """`left_out` has the place and lower-case name of each parameter that is not the model's to give."""
        self.operation, self.schemas = operation, schemas
        self.notes: list[str] = []
        self.properties: Json = {}
        self.required: list[str] = []
        self.headers: dict[str, str] = {}
        self.styles: Json = {}
        self.body: Body | None = None
        self.body_expression: str | None = None
        # Each argument's name, by place and by the name that it is sent under.
        self.arguments: dict[str, dict[str, str]] = {place: {} for place in STYLES_OF}
        self.pairs: dict[str, str] = {}  # of the query's single values
        self._path_names = PARAMETER.findall(operation.path)
        fixed = operation.route.partition("#")[0].partition("?")[2]
        self.fixed_pairs = [pair for pair in fixed.split("&") if pair and not PARAMETER.search(pair)]
        left_out = {*left_out, *(("header", name) for name in NOT_ARGUMENTS)}
        left_out |= {("query", pair.partition("=")[0].lower()) for pair in self.fixed_pairs}
        undeclared = [
            {"in": "path", "name": name} for name in self._path_names if not operation.parameter("path", name)
        ]
        for parameter in (*operation.parameters, *undeclared):
            if (parameter["in"], str(parameter["name"]).lower()) not in left_out:
                self._add_or_leave_out(parameter)
        if ("body", "") not in left_out:
            self._add_body()

    def input(self) -> Json:
        schema = {"type": "object", "properties": self.properties, "required": self.required}
        schema["$defs"] = self.schemas.definitions_for(schema)
        return {key: value for key, value in schema.items() if value}

    def http(self, base_url: str) -> Json:
        takes_body = self.operation.method in ("POST", "PUT", "PATCH")
        query = "&".join((*self.fixed_pairs, *self.pairs.values()))
        listed = {key: name for key, name in self.arguments["query"].items() if key not in self.pairs}
        # Arguments that the URL does not use are sent on by default, and these already have a place.
        has_others = self.arguments["header"] and not (takes_body or self.body_expression)
        http = {
            "method": self.operation.method,
            "url": base_url + self.with_arguments(self.operation.path) + (f"?{query}" if query else ""),
            "query": (listed or has_others) and self.map_of(listed),
            "cookies": self.arguments["cookie"] and self.map_of(self.arguments["cookie"]),
            "encoding": self.body and self.body.encoding != "json" and self.body.encoding,
            "body": self.body_expression or (takes_body and "null"),
            "headers": self.headers,
            "styles": self.styles,
        }
        return {key: value for key, value in http.items() if value}

    def map_of(self, arguments: dict[str, str]) -> str:
        """A CEL map of these arguments, by key. An optional one is there only when it was given."""
        entries = (
            f"{quoted(key)}: {reading(name)}"
            if name in self.required
            else f"?{quoted(key)}: {reading(name, optional=True)}"
            for key, name in arguments.items()
        )
        return "{" + ", ".join(entries) + "}"

    def with_arguments(self, path: str) -> str:
        path = PARAMETER.sub(lambda found: placeholder(self.arguments["path"][found[1]]), path)
        return path.replace(" ", "%20")

    def _add_or_leave_out(self, parameter: Json) -> None:
        try:
            self._add_parameter(parameter)
        except Unconvertible as reason:
            if parameter.get("required") or parameter["in"] == "path":
                raise Unconvertible(f"the parameter {parameter['name']}: {reason}") from None
            self.notes.append(f"left out the optional parameter {parameter['name']}: {reason}")

    def _add_parameter(self, parameter: Json) -> None:
        refs, place, key = self.operation.refs, parameter["in"], str(parameter["name"])
        if place == "path" and not (
            key := next((each for each in self._path_names if each.lower() == key.lower()), "")
        ):
            return
        media_type, content = next(iter(refs.entries(parameter, "content").items()), ("", parameter))
        schema = self.schemas.convert(content.get("schema", {"type": "string"}))
        if shapes := self.schemas.shapes(schema):
            schema = without_null(self.schemas.opened(schema))
        style = "json" if is_json(media_type) else str(parameter.get("style") or STYLES_OF.get(place, " ")[0])
        if place == "body" or (style not in STYLES_OF.get(place, ()) and (shapes or place not in STYLES_OF)):
            raise Unconvertible(f"a parameter in {place} cannot have the style {style}")
        if isinstance(schema, dict) and (description := refs.text(parameter, "description")):
            schema = {**schema, "description": description}
        name = self._add_argument(place, key, schema, bool(parameter.get("required")) or place == "path")
        entry = style_entry(style, None if style == "deepObject" else parameter.get("explode"))
        if shapes or style in ("label", "matrix", "json"):
            self.styles[f"{place}.{placeholder(name)[1:-1] if place == 'path' else key}"] = entry
        if place == "header":
            self.headers[key] = placeholder(name)
        elif place == "query" and not shapes and style != "json":
            self.pairs[key] = f"{quote(key, safe='')}={placeholder(name)}"

    def _add_argument(self, place: str, key: str, schema: Any, is_required: bool) -> str:
        spelled = re.sub("|".join(SIGNS), lambda found: SIGNS[found[0]], key)
        name = re.sub(r"[^A-Za-z0-9_-]+", "_", spelled).strip("_")[:60] or "value"
        while name in self.properties:
            name += "_"
        self.properties[name] = schema
        self.required += [name] * is_required
        if place:
            self.arguments[place][key] = name
        return name

    def _add_body(self) -> None:
        operation = self.operation
        if operation.method in ("GET", "HEAD"):
            if operation.refs.at(operation.entry, "requestBody", "required"):
                raise Unconvertible(f"it needs a body, which a {operation.method} cannot have")
            return
        if (body := body_of(operation, self.schemas)) is None:
            return
        fields = None if body.encoding == "raw" else self.schemas.plain_fields(body.schema)
        properties, needed = fields or ({}, [])
        if (
            fields
            and not properties
            and self.schemas.opened(body.schema).get("additionalProperties") is False
        ):
            return
        self.body = body
        self.styles |= {f"body.{key}": style for key, style in body.styles.items()}
        if (
            body.encoding in ("json", "raw")
            and "*" not in body.media_type
            and body.media_type != CONTENT_TYPES[body.encoding]
        ):
            self.headers["Content-Type"] = body.media_type
        if properties and not properties.keys() & self.properties.keys():
            for key, schema in properties.items():
                self._add_argument("body", key, schema, key in needed)
            self.body_expression = self.map_of(self.arguments["body"])
            return
        is_map = body.encoding != "raw" and "array" not in self.schemas.shapes(body.schema)
        is_required = body.is_required or bool(needed) or not is_map
        name = self._add_argument("", "body", self.schemas.opened(body.schema), is_required)
        self.body_expression = (
            reading(name) if is_required else f"{reading(name, optional=True)}.orValue({{}})"
        )
