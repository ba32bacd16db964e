"""Turning the operations of an OpenAPI description into `http` tools, for an operator to review."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from audit.errors import Refusal
from dispatch.catalog import Catalog, matches
from dispatch.config.document import Bundle, Config
from dispatch.config.problems import BadFile, Problem, spelled, suggestion
from dispatch.config.reading import Document
from dispatch.config.shape import fit
from dispatch.config.tool_checks import check_tools
from dispatch.importers.openapi_inspections import inspection_for, outline, paired_read
from dispatch.importers.openapi_requests import Operation, RequestBuilder
from dispatch.importers.openapi_schemas import Json, Unconvertible, resolved
from dispatch.kinds.http.templates import Url

METHODS = ("get", "head", "post", "put", "patch", "delete", "options", "trace")
MOST_DESCRIPTION = 1024


@dataclass(frozen=True)
class Choices:
    operations: Sequence[str] = ()  # globs over tool names and "METHOD /path"
    tags: Sequence[str] = ()
    base_url: str | None = None
    credential: str | None = None
    prefix: str = ""


@dataclass
class Imported:
    tools: Json = field(default_factory=dict)
    credentials: Json = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Description:
    def __init__(self, path: Path) -> None:
        spec = Document(path).value
        if isinstance(spec, dict) and "swagger" in spec:
            raise BadFile(f"{path}: this is Swagger 2.0; convert it to OpenAPI 3 first")
        if not isinstance(spec, dict) or not str(spec.get("openapi")).startswith("3."):
            raise BadFile(f"{path}: this is not an OpenAPI 3 description; it has no `openapi: 3.x`")
        if not isinstance(spec.get("paths"), dict):
            raise BadFile(f"{path}: it describes no paths")
        self.spec = spec
        self.operations: dict[str, Operation] = {}  # by the name that its tool would have
        self.unreadable: list[str] = []
        for route, entry in spec["paths"].items():
            try:
                self._add_path(route, resolved(spec, entry))
            except Unconvertible as reason:
                self.unreadable.append(f"{route}: {reason}")
        self.reads = {outline(each.path): each for each in self.operations.values() if each.method == "GET"}

    def _add_path(self, route: str, shared: Any) -> None:
        for method, entry in shared.items() if isinstance(shared, dict) and route.startswith("/") else ():
            if method in METHODS and isinstance(entry, dict):
                name = stem = _slug(str(entry.get("operationId", ""))) or _slug(f"{method} {route}")
                count = 1
                while name in self.operations:
                    name = f"{stem}_{(count := count + 1)}"
                self.operations[name] = Operation(method.upper(), route, self.spec, shared, entry)

    def chosen(self, choices: Choices) -> dict[str, Operation]:
        names = set() if choices.operations or choices.tags else set(self.operations)
        for pattern in choices.operations:
            found = {name for name, each in self.operations.items() if _is_named(name, each, pattern)}
            if not found:
                raise Refusal(f"No operation matches {pattern}{suggestion(pattern, self.operations) or '.'}")
            names |= found
        tags = {name: each.tags for name, each in self.operations.items()}
        for tag in choices.tags:
            found = {name for name in tags if tag in tags[name]}
            if not found:
                known = {each for listed in tags.values() for each in listed}
                raise Refusal(f"No operation has the tag {tag}{suggestion(tag, known) or '.'}")
            names |= found
        return {name: each for name, each in self.operations.items() if name in names}


def import_openapi(description: Description, choices: Choices) -> Imported:
    imported = Imported(skipped=list(description.unreadable))
    for name, operation in description.chosen(choices).items():
        try:
            _import(choices.prefix + name, operation, description, choices, imported)
        except Unconvertible as reason:
            imported.skipped.append(f"{operation.label}: {reason}")
        except (AttributeError, KeyError, TypeError, RecursionError):
            imported.skipped.append(f"{operation.label}: it is not valid OpenAPI, or is nested too deeply")
    return imported


def _import(
    name: str, operation: Operation, description: Description, choices: Choices, into: Imported
) -> None:
    if operation.method in ("OPTIONS", "TRACE"):
        raise Unconvertible(f"a tool cannot send {operation.method}")
    base = _base_url(operation, choices)
    credential_name, credential = _credential(operation, Url(base).host, choices)
    is_write = operation.method not in ("GET", "HEAD")
    read = paired_read(operation, description.reads) if is_write else None
    is_conditional = read is not None and any(_is_header(each, "if-match") for each in operation.parameters)
    supplied = {credential.get("header", "").lower(), *["if-match"] * is_conditional}
    request = RequestBuilder(operation, supplied_headers=supplied)
    if is_conditional:
        request.headers["If-Match"] = "{version}"
    http = request.http(base) | ({"credential": credential_name} if credential_name else {})
    if read:
        http["inspect"] = inspection_for(request, _base_url(read, choices), read)
    tool = {
        "description": _described(operation),
        "effect": "write" if is_write else "read",
        **({"high_impact": True} if is_write else {}),
        **({"conditional": True} if is_conditional else {}),
        "input": request.input(),
        "http": http,
    }
    _check(name, tool, {credential_name: credential} if credential_name else {})
    into.tools[name] = tool
    if credential_name:
        hosts = into.credentials.setdefault(credential_name, credential)["hosts"]
        hosts += [host for host in credential["hosts"] if host not in hosts]
    into.notes += [f"{name}: {note}" for note in (*request.notes, *_write_notes(operation, read, is_write))]


def _write_notes(operation: Operation, read: Operation | None, is_write: bool) -> list[str]:
    notes = []
    if is_write and not read:
        notes.append("no GET describes what it changes, so an approval binds only its arguments")
    if read and operation.method == "PUT":
        notes.append("its preview shows the fields that are sent; a PUT may also clear the others")
    if is_write and any(_is_header(each, "idempotency-key") for each in operation.parameters):
        notes.append("it takes an Idempotency-Key; say idempotent: true if the service honours it")
    return notes


def _check(name: str, tool: Json, credentials: Json) -> None:
    """Whatever is written out must apply."""
    config = fit({"version": 1, "credentials": credentials, "tools": {name: tool}}, Config)
    problems: list[Problem] = config if isinstance(config, list) else []
    if not isinstance(config, list):
        check_tools(Catalog(Bundle(config=config)), problems)
    if fault := next((each for each in problems if not each.is_warning), None):
        raise Unconvertible(f"{spelled(fault.place[2:]) or name}: {fault.message}")


def _base_url(operation: Operation, choices: Choices) -> str:
    server = (operation.inherited("servers") or [{}])[0]
    url = str(server.get("url", ""))
    for name, variable in server.get("variables", {}).items():
        url = url.replace(f"{{{name}}}", str(variable["default"]))
    try:
        if choices.base_url:
            # A bare origin keeps the path that the description gives, such as /v1.
            is_bare = choices.base_url.count("/") == 2
            url = choices.base_url + ("/" + urlsplit(url).path.lstrip("./") if is_bare else "")
        Url(url)
    except ValueError as fault:
        raise Unconvertible(f"its server's address is not usable ({fault}); give --base-url") from None
    return url.rstrip("/")


def _credential(operation: Operation, host: str, choices: Choices) -> tuple[str | None, Json]:
    options = [option for option in operation.inherited("security") or () if option]
    schemes = operation.spec.get("components", {}).get("securitySchemes", {})
    for (scheme_name,) in (option for option in options if len(option) == 1):
        if sending := _sending(resolved(operation.spec, schemes.get(scheme_name, {}))):
            title = _slug(str(operation.spec.get("info", {}).get("title", "")))[:40] or "api"
            name = choices.credential or f"{title}_{_slug(scheme_name)}".lower()
            return name, {"hosts": [host], **sending, "secret": _slug(name).upper().replace("-", "_")}
    if choices.credential:
        secret = _slug(choices.credential).upper().replace("-", "_")
        return choices.credential, {"hosts": [host], "prefix": "Bearer ", "secret": secret}
    if options and {} not in operation.inherited("security"):
        raise Unconvertible("its credentials are not one header; give --credential if the service takes one")
    return None, {}


def _sending(scheme: Json) -> Json | None:
    kind, method = scheme.get("type"), str(scheme.get("scheme")).lower()
    if kind == "apiKey" and scheme.get("in") == "header":
        return {"header": scheme["name"]}
    if kind in ("oauth2", "openIdConnect") or (kind == "http" and method in ("bearer", "basic")):
        return {"header": "Authorization", "prefix": "Basic " if method == "basic" else "Bearer "}
    return None


def _described(operation: Operation) -> str:
    parts = (str(operation.entry.get(key) or "").strip() for key in ("summary", "description"))
    text = "\n\n".join(dict.fromkeys(filter(None, parts)))
    return text if len(text) <= MOST_DESCRIPTION else text[: MOST_DESCRIPTION - 3] + "..."


def _is_named(name: str, operation: Operation, pattern: str) -> bool:
    return any(
        matches(each, [pattern]) for each in (name, operation.label, str(operation.entry.get("operationId")))
    )


def _is_header(parameter: Json, name: str) -> bool:
    return parameter["in"] == "header" and str(parameter["name"]).lower() == name


def _slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text)[:100].strip("_-")
