"""From a call to the request that it stands for. The same call and inspection always give the same bytes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from operator import eq
from typing import Any
from urllib.parse import quote, unquote, urlencode

from dispatch.config.http import HttpConfig
from dispatch.expressions import expression
from dispatch.kinds.http.templates import Template, Url, as_text
from dispatch.kinds.previews import Declined, evaluate
from dispatch.values.paths import shorten

CONTENT_TYPES = {"json": "application/json", "form": "application/x-www-form-urlencoded"}
ACCEPT = "application/json, */*;q=0.5"
TAKES_BODY = ("POST", "PUT", "PATCH")
AFTER_INSPECTION = ("resource", "version")


@dataclass(frozen=True)
class Rendered:
    """A request as the reviewer sees it: no credentials, and the body before it is encoded."""

    method: str
    url: str
    headers: dict[str, str]
    body: Any


class Renderer:
    def __init__(self, config: HttpConfig) -> None:
        self.config = config
        inspected = config.inspect is not None
        self.url = Url(config.url, inspected=inspected)
        self.headers = {name: Template(text, inspected) for name, text in config.headers.items()}
        query_reads = expression(config.query).syntax.reads if config.query else ()
        self._used_by_url = {
            path[1] for path in (*self.url.paths, *query_reads) if path[0] == "args" and path[1:]
        }

    def render(self, variables: dict[str, Any]) -> Rendered:
        config = self.config
        rest = {name: value for name, value in variables["args"].items() if name not in self._used_by_url}
        body = evaluate("body", config.body, variables) if config.body else None
        query = evaluate("query", config.query, variables, dict) if config.query else {}
        if config.method in TAKES_BODY and not config.body:
            body = rest
        elif not config.body and not config.query:
            query = rest
        headers = {"Accept": ACCEPT}
        if body is not None:
            headers["Content-Type"] = CONTENT_TYPES[config.encoding]
            self.encode(body)  # so that a body that cannot be sent is refused before anyone reviews it
        self._refuse_overrides(query)
        url = self.url.fill(variables, _encoded(query, repeat_lists=True))
        return Rendered(config.method, url, overlaid(headers, self._own_headers(variables)), body)

    def check(self, variables: dict[str, Any]) -> None:
        """Try each placeholder that does not wait for the inspection."""
        self.url.fill(_with_stand_ins(variables, self.url.paths))
        for template in self.headers.values():
            template.header(_with_stand_ins(variables, template.paths))

    def inspection_headers(self, variables: dict[str, Any]) -> dict[str, str]:
        """The tool's headers, such as an API's version, but for those that are about the write."""
        filled = {
            name: template.header(variables)
            for name, template in self.headers.items()
            if not name.lower().startswith(("if-", "content-", "idempotency-", "x-http-method", "x-method"))
            and not any(path[0] in AFTER_INSPECTION for path in template.paths)
        }
        return overlaid({"Accept": ACCEPT}, filled)

    def encode(self, body: Any) -> bytes:
        if body is None:
            return b""
        if self.config.encoding == "json":
            return json.dumps(body, ensure_ascii=False, separators=(",", ":"), sort_keys=True).encode()
        if not isinstance(body, dict):
            raise Declined("tool", "tool_error", "The tool's `body` must give a map, to be sent as a form.")
        return _encoded(body, repeat_lists=False).encode()

    def _refuse_overrides(self, query: dict[str, Any]) -> None:
        """Many servers take the last of a repeated parameter, which would undo ?owner={principal.id}."""
        fixed = [_steps(unquote(pair.text.partition("=")[0])) for pair in self.url.query]
        for name in sorted(query) if fixed else ():
            for key, _ in _pairs(name, query[name], repeat_lists=True):
                if any(all(map(eq, _steps(key), steps)) for steps in fixed):
                    message = f"The parameter {shorten(key)} is set by the tool itself; leave it out."
                    raise Declined("model", "invalid_arguments", message)

    def _own_headers(self, variables: dict[str, Any]) -> dict[str, str | None]:
        filled: dict[str, str | None] = {}
        for name, template in self.headers.items():
            if name.lower() == "if-match" and self.config.inspect and variables["resource"] is None:
                filled["If-None-Match"] = "*"  # what was checked is that it does not exist
            else:
                filled[name] = template.header(variables)
        return filled


def overlaid(defaults: dict[str, str], given: dict[str, Any]) -> dict[str, str]:
    """Header names ignore case."""
    pairs = [*defaults.items(), *((name, value) for name, value in given.items() if value is not None)]
    return dict({name.lower(): (name, value) for name, value in pairs}.values())


def _with_stand_ins(variables: dict[str, Any], paths: list[tuple[str, ...]]) -> dict[str, Any]:
    stand_ins: dict[str, Any] = {}
    for path in sorted((path for path in paths if path[0] in AFTER_INSPECTION), key=len, reverse=True):
        parent = stand_ins
        for name in path[:-1]:
            parent = parent.setdefault(name, {})
        parent.setdefault(path[-1], "unknown")
    return variables | stand_ins


def _encoded(fields: dict[str, Any], *, repeat_lists: bool) -> str:
    pairs = [pair for name in sorted(fields) for pair in _pairs(name, fields[name], repeat_lists)]
    return urlencode(pairs, quote_via=quote)


def _pairs(name: str, value: Any, repeat_lists: bool) -> Iterator[tuple[str, str]]:
    """Nesting in brackets, as in metadata[order]=7 and items[0][price]=5."""
    if isinstance(value, dict):
        for key in sorted(value):
            yield from _pairs(f"{name}[{_nested_key(key)}]", value[key], repeat_lists)
    elif isinstance(value, list):
        repeated = repeat_lists and not any(isinstance(item, dict | list) for item in value)
        for index, item in enumerate(value):
            yield from _pairs(name if repeated else f"{name}[{index}]", item, repeat_lists)
    elif value is not None:
        yield name, as_text(value)


def _steps(key: str) -> list[str]:
    """As loosely as any server reads it: filter[Owner][] is filter, owner."""
    return re.findall(r"[^][\s]+", key.lower()) or [""]


def _nested_key(key: str) -> str:
    # Escaping cannot help: servers decode brackets before they read the nesting.
    if not key or "[" in key or "]" in key:
        raise Declined(
            "model", "invalid_arguments", "A key inside an object may not be empty or hold [ or ]."
        )
    return key
