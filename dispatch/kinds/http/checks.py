"""What `apply` asks of an `http` tool."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from dispatch.catalog.expression_checks import (
    CALL_VARIABLES,
    FIELDS,
    RESOURCE_VARIABLES,
    Slot,
    is_closed,
    schema_at,
)
from dispatch.catalog.problems import Place, Problem, suggestion
from dispatch.catalog.schema.http import CredentialConfig, HttpConfig, InspectConfig
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.kinds.http.styles import STYLES_OF
from dispatch.kinds.http.templates import PLACEHOLDER, Template, Url
from dispatch.kinds.previews import preview_problems, shown_problems
from dispatch.policy.cel.syntax import Path
from sandbox.egress import HostPattern
from sandbox.egress.requests import OWN_HEADERS

SECRET_HEADERS = ("authorization", "cookie", "x-api-key", "api-key")
_CREDENTIAL = re.compile(r"authorization|cookie|token|secret|passw|session|credential|jwt|(auth|key)$")


def carries_credential(header: str) -> bool:
    return bool(_CREDENTIAL.search(header.lower())) and "idempotency" not in header.lower()


def http_problems(
    tool: ToolConfig, http: HttpConfig, credential: CredentialConfig | None
) -> Iterator[Problem]:
    inspected = http.inspect is not None
    variables = CALL_VARIABLES | RESOURCE_VARIABLES if inspected else CALL_VARIABLES
    if tool.effect == "read" and http.method in ("PUT", "PATCH", "DELETE"):
        yield Problem(("http", "method"), f"{http.method} changes things, so the tool's effect must be write")
    if http.body is not None and http.method in ("GET", "HEAD"):
        yield Problem(("http", "body"), f"{http.method} has no body; use query, or say method: POST")
    styled = http.styles_in("path")
    yield from _url_problems(http.url, ("http", "url"), tool.input, credential, variables, styled)
    yield from _style_problems(http)
    for index, name in enumerate(http.response_headers):
        if name.lower() in ("set-cookie", "authorization"):
            yield Problem(("http", "response_headers", index), f"{name} is a credential, and not for a model")
    if inspected and "{version}" in http.url and "version" in tool.input.get("properties", {}):
        yield Problem(("http", "url"), "{version} is the inspection's; write {args.version} for the argument")
    yield from _header_problems(http, tool.input, variables)
    slots = [
        Slot(("http", key), source, gives)
        for key, gives in (
            ("body", dict if http.encoding in ("form", "multipart") else None),
            ("query", dict),
            ("cookies", dict),
        )
        if (source := getattr(http, key)) is not None
    ]
    for slot in slots:
        yield from shown_problems(slot, tool.input, variables)
    if http.inspect is None:
        return
    yield from _inspection_problems(tool, http, http.inspect, credential)
    if tool.conditional and not _sends_condition(http, slots):
        message = 'the request never uses the version; send it, as in headers: {If-Match: "{version}"}'
        yield Problem(("conditional",), message)


def _inspection_problems(
    tool: ToolConfig, http: HttpConfig, inspect: InspectConfig, credential: CredentialConfig | None
) -> Iterator[Problem]:
    place: Place = ("http", "inspect")
    styled, is_certain = http.styles_in("path"), isinstance(inspect.url, str)
    for url in inspect.urls:
        at = (*place, "url")
        yield from _url_problems(
            url, at, tool.input, credential, CALL_VARIABLES, styled, may_lack=not is_certain
        )
    for name, url in inspect.also.items():
        yield from _url_problems(url, (*place, "also", name), tool.input, None, CALL_VARIABLES | {"resource"})
    yield from preview_problems(inspect, place, tool.input)
    for key, variables in (("body", CALL_VARIABLES), ("resource", CALL_VARIABLES | {"result"})):
        if (source := getattr(inspect, key)) is not None:
            yield from shown_problems(Slot((*place, key), source), tool.input, variables)
    if inspect.body is not None and inspect.method == "GET":
        yield Problem((*place, "body"), "GET has no body; say method: POST")
    sources = [tool.authorize, inspect.id, inspect.version, inspect.summary, inspect.before, inspect.after]
    reads = any(
        (each := Slot((), source).compiled()) and "resource" in each.names for source in sources if source
    )
    if not inspect.urls and (reads or inspect.also or not any(sources[3:])):
        yield Problem((*place, "url"), "is required")
    elif not is_certain and (tool.conditional or inspect.dry_run):
        yield Problem((*place, "url"), "a conditional write or a dry run needs one address to read")
    if (dry_run := inspect.dry_run) is None:
        return
    place = (*place, "dry_run")
    if not (dry_run.query or dry_run.headers or dry_run.url not in (None, http.url)):
        yield Problem(place, "it would send the write as it is; give it a query, headers or another url")
    if inspect.after or inspect.patch:
        yield Problem(place, "its answer is the after, so leave out `after` and `patch`")
    if tool.effect != "write":
        yield Problem(place, "only a write has a dry run")
    if any(re.search(rf"[?&]{re.escape(name)}=", http.url) for name in dry_run.query):
        yield Problem(
            (*place, "query"), "the tool's url has that parameter too, and the service might take either"
        )
    if dry_run.url:
        everything = CALL_VARIABLES | RESOURCE_VARIABLES
        yield from _url_problems(dry_run.url, (*place, "url"), tool.input, credential, everything, styled)


def _style_problems(http: HttpConfig) -> Iterator[Problem]:
    known = {"path": [each.strip() for each in PLACEHOLDER.findall(http.url)], "header": list(http.headers)}
    for key, style in http.styles.items():
        where, _, name = key.partition(".")
        place = ("http", "styles", key)
        if where not in STYLES_OF or not name:
            yield Problem(place, f"write it like query.{key}, or with {', '.join(STYLES_OF)}")
        elif style.style not in STYLES_OF[where]:
            yield Problem(place, f"a {where}'s style is one of {', '.join(STYLES_OF[where])}")
        elif name not in known.get(where, [name]):
            yield Problem(place, f"the {where} has no {name}{suggestion(name, known[where])}")
        elif where == "body" and http.encoding not in ("multipart", *["form"] * (style.style != "file")):
            yield Problem(place, f"it does not apply to the encoding {http.encoding}")


def _url_problems(
    text: str,
    place: Place,
    schema: dict[str, Any],
    credential: CredentialConfig | None,
    variables: frozenset[str],
    styled: Collection[str] = (),
    *,
    may_lack: bool = False,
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
        is_styled = path in url.path.paths and any(name.split(".")[-1] == path[-1] for name in styled)
        yield from _placeholder_problems(path, place, schema, variables, is_styled)
    for path in () if may_lack else url.path.paths:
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
            yield from _placeholder_problems(path, place, schema, variables, f"header.{name}" in http.styles)


def _placeholder_problems(
    path: Path, place: Place, schema: dict[str, Any], variables: frozenset[str], is_styled: bool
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
    elif (
        path[0] == "args" and not is_styled and schema_at(schema, path[1:]).get("type") in ("object", "array")
    ):
        yield Problem(
            place, f"{shown} is not a single value; send it through query or body, or give it a style"
        )


def _sends_condition(http: HttpConfig, slots: list[Slot]) -> bool:
    names = {path[0] for text in (http.url, *http.headers.values()) for path in Template(text, True).paths}
    for slot in slots:
        compiled = slot.compiled()
        names |= compiled.names if compiled else RESOURCE_VARIABLES
    # A creation's condition is that the thing does not exist, which its service says with a conflict.
    creates = http.method == "POST" and http.inspect and http.inspect.missing == "allow"
    return bool(names & RESOURCE_VARIABLES) or bool(creates and "conflict" in http.model_fields_set)
