"""What `apply` asks of an `http` tool."""

from collections.abc import Iterator
from typing import Any

from dispatch.config.expression_checks import (
    CALL_VARIABLES,
    FIELDS,
    RESOURCE_VARIABLES,
    Slot,
    is_closed,
    schema_at,
)
from dispatch.config.http import CredentialConfig, HttpConfig
from dispatch.config.problems import Place, Problem, suggestion
from dispatch.config.tools import ToolConfig
from dispatch.expressions_syntax import Path
from dispatch.kinds.http.templates import Template, Url
from dispatch.kinds.previews import preview_problems, shown_problems
from sandbox.egress import HostPattern
from sandbox.egress.requests import OWN_HEADERS

SECRET_HEADERS = ("authorization", "cookie", "x-api-key", "api-key")


def http_problems(
    tool: ToolConfig, http: HttpConfig, credential: CredentialConfig | None
) -> Iterator[Problem]:
    inspected = http.inspect is not None
    variables = CALL_VARIABLES | RESOURCE_VARIABLES if inspected else CALL_VARIABLES
    if tool.effect == "read" and http.method in ("PUT", "PATCH", "DELETE"):
        yield Problem(("http", "method"), f"{http.method} changes things, so the tool's effect must be write")
    if http.body is not None and http.method in ("GET", "HEAD"):
        yield Problem(("http", "body"), f"{http.method} has no body; use query, or say method: POST")
    yield from _url_problems(http.url, ("http", "url"), tool.input, credential, variables)
    if inspected and "{version}" in http.url and "version" in tool.input.get("properties", {}):
        yield Problem(("http", "url"), "{version} is the inspection's; write {args.version} for the argument")
    yield from _header_problems(http, tool.input, variables)
    slots = [
        Slot(("http", key), source, gives)
        for key, gives in (("body", dict if http.encoding == "form" else None), ("query", dict))
        if (source := getattr(http, key)) is not None
    ]
    for slot in slots:
        yield from shown_problems(slot, tool.input, variables)
    if http.inspect is None:
        return
    place = ("http", "inspect")
    yield from _url_problems(http.inspect.url, (*place, "url"), tool.input, credential, CALL_VARIABLES)
    for name, url in http.inspect.also.items():
        yield from _url_problems(url, (*place, "also", name), tool.input, None, CALL_VARIABLES | {"resource"})
    yield from preview_problems(http.inspect, place, tool.input)
    if tool.conditional and not _sends_condition(http, slots):
        message = 'the request never uses the version; send it, as in headers: {If-Match: "{version}"}'
        yield Problem(("conditional",), message)


def _url_problems(
    text: str,
    place: Place,
    schema: dict[str, Any],
    credential: CredentialConfig | None,
    variables: frozenset[str],
) -> Iterator[Problem]:
    try:
        url = Url(text, inspected="version" in variables)
        if HostPattern.parse(url.host).is_wildcard:
            raise ValueError("it must name one host")
    except ValueError as error:
        yield Problem(place, str(error))
        return
    if credential and not any(
        HostPattern.parse(each).covers(url.hostname, url.port) for each in credential.hosts
    ):
        yield Problem(place, f"the tool's credential is not for {url.host}; add that to its hosts")
    for path in url.paths:
        yield from _placeholder_problems(path, place, schema, variables)
    for path in url.path.paths:
        if (
            path[0] == "args"
            and path[1] in schema.get("properties", {})
            and path[1] not in schema.get("required", ())
        ):
            yield Problem(place, f"{path[1]} is part of the path, so the input schema must require it")


def _header_problems(
    http: HttpConfig, schema: dict[str, Any], variables: frozenset[str]
) -> Iterator[Problem]:
    for name, text in http.headers.items():
        place, template = ("http", "headers", name), Template(text, "version" in variables)
        if name.lower() in (*OWN_HEADERS, "traceparent"):
            yield Problem(place, "the gateway sets this header itself")
        elif name.lower() in SECRET_HEADERS and not template.paths:
            yield Problem(place, "reviewers see headers, and the catalog stores them; use a credential")
        elif not (text.isascii() and text.isprintable()):
            yield Problem(place, "a header's value must be printable ASCII on one line")
        for path in template.paths:
            yield from _placeholder_problems(path, place, schema, variables)


def _placeholder_problems(
    path: Path, place: Place, schema: dict[str, Any], variables: frozenset[str]
) -> Iterator[Problem]:
    shown = "{" + ".".join(path).removeprefix("args.") + "}"
    top = schema_at(schema, ())
    if path[0] not in variables:
        yield Problem(place, f"{shown} needs an inspection that has found the resource")
    elif path[0] == "principal" and path[1] not in FIELDS["principal"]:
        yield Problem(place, f"{shown} is unknown: a principal has {', '.join(FIELDS['principal'])}")
    elif path[0] == "args" and path[1] not in top.get("properties", {}) and is_closed(top, top_level=True):
        hint = "; the resource's version needs an inspection" if path[1] == "version" else ""
        yield Problem(
            place, f"{shown} is not an argument{hint or suggestion(path[1], top.get('properties', {}))}"
        )
    elif path[0] == "args" and schema_at(schema, path[1:]).get("type") in ("object", "array"):
        yield Problem(place, f"{shown} is not a single value; send it through query or body")


def _sends_condition(http: HttpConfig, slots: list[Slot]) -> bool:
    names = {path[0] for text in (http.url, *http.headers.values()) for path in Template(text, True).paths}
    for slot in slots:
        compiled = slot.compiled()
        names |= compiled.names if compiled else RESOURCE_VARIABLES
    return bool(names & RESOURCE_VARIABLES)
