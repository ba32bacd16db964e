"""Turning operations into `http` tools, for an operator to review."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from ipaddress import ip_address
from urllib.parse import urlsplit

from dispatch.catalog.in_force import Catalog
from dispatch.catalog.problems import Problem, some, spelled
from dispatch.catalog.schema.document import Bundle, Config
from dispatch.configuring.checks.schemas import schema_problems
from dispatch.configuring.checks.tools import check_tools
from dispatch.configuring.importers.marks import marks_for
from dispatch.configuring.importers.openapi import kubernetes
from dispatch.configuring.importers.openapi.credentials import credential_for, headers_of
from dispatch.configuring.importers.openapi.description import Description, Operation
from dispatch.configuring.importers.openapi.effects import acting_word
from dispatch.configuring.importers.openapi.previews import Pairing, Reads, inspection_for, trial_parameter
from dispatch.configuring.importers.openapi.references import Json, Unconvertible
from dispatch.configuring.importers.openapi.requests import RequestBuilder
from dispatch.configuring.importers.openapi.schemas import Schemas
from dispatch.configuring.loading.shape import fit
from dispatch.kinds.http.templates import Url
from dispatch.values.schemas import InputSchema
from secondkey_common.errors import Refusal

MOST_DESCRIPTION = 1024
UNKNOWN_CLIENT = "YOUR_CLIENT_ID"
# Headers that a model needs to page through a list, or to find what it made.
WORTH_SHOWING = re.compile(r"link|location|.*(next|cursor|continuation|total).*", re.IGNORECASE)


@dataclass(frozen=True)
class Choices:
    base_url: str | None = None
    credential: str | None = None
    client_id: str | None = None
    ca: str | None = None
    prefix: str = ""


@dataclass
class Imported:
    tools: Json = field(default_factory=dict)
    credentials: Json = field(default_factory=dict)
    pairings: dict[str, Pairing] = field(default_factory=dict)  # of the writes
    skipped: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)  # the tools that each is about


def import_openapi(
    description: Description,
    operations: dict[str, Operation],
    choices: Choices,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Imported:
    importer = _Importer(description, choices)
    imported = importer.imported
    for done, (name, operation) in enumerate(operations.items()):
        progress(done, len(operations))
        try:
            importer.add(choices.prefix + name, operation)
        except Unconvertible as reason:
            imported.skipped.append(f"{operation.label}: {reason}")
        except (AttributeError, KeyError, TypeError, RecursionError):
            imported.skipped.append(f"{operation.label}: it is not valid OpenAPI, or is nested too deeply")
    if patterns := sorted(importer.schemas.unchecked_patterns):
        imported.notes[
            f"only the service checks these patterns, which are not ECMA-262: {some(patterns)}"
        ] = []
    return imported


class _Importer:
    def __init__(self, description: Description, choices: Choices) -> None:
        self.choices, self.given_url = choices, choices.base_url and _as_meant(choices.base_url)
        self.schemas, self.reads = Schemas(description.refs), Reads(description.operations.values())
        self.imported = Imported(skipped=list(description.unreadable))

    def add(self, name: str, operation: Operation) -> None:
        if operation.method in ("OPTIONS", "TRACE"):
            raise Unconvertible(f"a tool cannot send {operation.method}")
        credential_name, credential = credential_for(
            operation, self.choices.credential, self.base_url(operation)
        )
        if oauth := credential.get("oauth2"):
            oauth["client_id"] = self.choices.client_id or UNKNOWN_CLIENT
        if self.choices.ca:
            credential_name, credential = credential_name or "api", credential | {"ca": self.choices.ca}
        acts = acting_word(operation) if operation.method in ("GET", "HEAD") else ""
        pairing = self.reads.pair(operation) if acts or operation.method not in ("GET", "HEAD") else None
        tool, notes = self._tool(operation, pairing, headers_of(credential))
        credentials = {}
        if credential_name:
            tool["http"]["credential"] = credential_name
            urls = [tool["http"]["url"], *_listed(tool["http"].get("inspect", {}).get("url"))]
            credentials[credential_name] = {
                "hosts": list(dict.fromkeys(Url(url).host for url in urls)),
                **credential,
            }
        if oauth and not self.choices.client_id:
            notes.append(
                f"register a client, and put its id in credentials.{credential_name}.oauth2.client_id"
            )
        schema, doubts = _check(name, tool, credentials)
        if doubts:
            tool["imported"] = True
        if marks := marks_for(name, schema, is_write=bool(pairing), deletes=operation.method == "DELETE"):
            tool["sensitive"] = marks
        if acts:
            notes.append(
                f'"{acts}" says that this {operation.method} acts, so it is a write; change that if it reads'
            )

        self.imported.tools[name] = tool
        if pairing:
            self.imported.pairings[name] = pairing
        for key, entry in credentials.items():
            kept = self.imported.credentials.setdefault(key, entry)
            kept["hosts"] += [host for host in entry["hosts"] if host not in kept["hosts"]]
            if "oauth2" in kept and oauth and "scopes" in oauth:
                kept["oauth2"]["scopes"] = sorted({*kept["oauth2"].get("scopes", ()), *oauth["scopes"]})
        for note in dict.fromkeys((*doubts, *notes)):
            self.imported.notes.setdefault(note, []).append(name)

    def base_url(self, operation: Operation) -> str:
        server = (operation.inherited("servers") or [{}])[0]
        url = operation.refs.text(server, "url")
        for name, variable in operation.refs.entries(server, "variables").items():
            url = url.replace(f"{{{name}}}", str(variable["default"]))
        try:
            if self.given_url:
                # A bare origin keeps the path that the description gives, such as /v1.
                is_bare = self.given_url.count("/") == 2
                url = self.given_url + ("/" + urlsplit(url).path.lstrip("./") if is_bare else "")
            Url(url := f"https:{url}" if url.startswith("//") else url)
        except ValueError as fault:
            raise Unconvertible(f"its server's address is not usable ({fault}); give --base-url") from None
        return url.rstrip("/")

    def _tool(
        self, operation: Operation, pairing: Pairing | None, supplied: list[str]
    ) -> tuple[Json, list[str]]:
        base = self.base_url(operation)
        is_kubernetes = pairing is not None and kubernetes.is_kubernetes(operation, pairing)
        is_conditional = bool(
            pairing
            and (pairing.own or pairing.above)
            and pairing.change != "create"
            and operation.parameter("header", "if-match")
        )
        left_out = {("header", name.lower()) for name in (*supplied, *["if-match"] * is_conditional)}
        if pairing and (trial := trial_parameter(operation)):  # or what ran would not be what was shown
            left_out.add(("query", trial["name"].lower()))
        if is_kubernetes and operation.method == "DELETE":
            left_out.add(("body", ""))
        request = RequestBuilder(operation, self.schemas, left_out=left_out)
        if is_conditional:
            request.headers["If-Match"] = "{version}"
        http = request.http(base)
        if shown := [
            each
            for each in operation.refs.at(operation.success, "headers") or ()
            if WORTH_SHOWING.fullmatch(each)
        ]:
            http["response_headers"] = shown
        flags = {"high_impact": bool(pairing), "conditional": is_conditional}
        tool: Json = {
            "description": _described(operation),
            "effect": "write" if pairing else "read",
            **{flag: True for flag, is_set in flags.items() if is_set},
            "input": request.input(),
            "http": http,
        }
        if hidden := kubernetes.secret_fields(operation):
            tool["redact"] = hidden
        if pairing is None:
            return tool, request.notes
        if is_kubernetes:
            kubernetes.complete(tool, request, pairing, base)
        else:
            http["inspect"] = inspection_for(request, pairing, self.reads, self.base_url)
        return tool, [*request.notes, *_write_notes(operation, http["inspect"])]


def _as_meant(base_url: str) -> str:
    """With no scheme it is HTTPS, unless it is this machine."""
    url = base_url.strip()
    try:
        if "://" not in url:
            url = f"{'http' if _is_loopback(urlsplit(f'//{url}').hostname or '') else 'https'}://{url}"
        if Url(url).query:
            raise ValueError("it may not have a query")
    except ValueError as fault:
        raise Refusal(f"--base-url {base_url} cannot be used: {fault}.") from None
    return url


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _listed(urls: str | list[str] | None) -> list[str]:
    return [urls] if isinstance(urls, str) else urls or []


def _write_notes(operation: Operation, inspect: Json) -> list[str]:
    notes = []
    if not inspect.get("url"):
        notes.append("no GET describes what it changes, so an approval binds only its arguments")
    if inspect.get("replaces"):
        notes.append(
            "its preview shows fields that are left out as removed; if this PUT merges, say replaces: false"
        )
    if operation.parameter("header", "idempotency-key"):
        notes.append("it takes an Idempotency-Key; say idempotent: true if the service honours it")
    return notes


def _check(name: str, tool: Json, credentials: Json) -> tuple[InputSchema, list[str]]:
    """Whatever is written out must apply. Also gives what would be refused in a hand-written schema."""
    config = fit({"version": 1, "credentials": credentials, "tools": {name: tool}}, Config)
    problems: list[Problem] = config if isinstance(config, list) else []
    if not isinstance(config, list):
        sound = check_tools(Catalog(Bundle(config=config)), problems)
        doubts = [each for each in schema_problems(sound) if not each.is_warning]
    if fault := next((each for each in problems if not each.is_warning), None):
        raise Unconvertible(f"{spelled(fault.place[2:]) or name}: {fault.message}")
    return sound[0].input, [f"{spelled(each.place[2:])}: {each.message}" for each in doubts]


def _described(operation: Operation) -> str:
    parts = (operation.refs.text(operation.entry, key) for key in ("summary", "description"))
    text = "\n\n".join(dict.fromkeys(filter(None, parts)))
    return text if len(text) <= MOST_DESCRIPTION else text[: MOST_DESCRIPTION - 3] + "..."
