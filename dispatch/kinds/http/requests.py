"""From a call to the request that it stands for. The same call and inspection always give the same bytes."""

import re
from operator import eq
from typing import Any
from urllib.parse import quote, unquote, urlencode

from dispatch.catalog.schema.http import HttpConfig
from dispatch.kinds.http.bodies import CONTENT_TYPES, encode
from dispatch.kinds.http.styles import Pair, pairs_of
from dispatch.kinds.http.templates import PLACEHOLDER, Template, Url
from dispatch.kinds.previews import Declined, evaluate
from dispatch.policy.cel.expressions import expression
from dispatch.policy.effect import Request
from dispatch.values.paths import shorten

ACCEPT = "application/json, */*;q=0.5"
TAKES_BODY = ("POST", "PUT", "PATCH")
AFTER_INSPECTION = ("resource", "version")


class Renderer:
    def __init__(self, config: HttpConfig) -> None:
        self.config = config
        inspected = config.inspect is not None
        self.url = Url(config.url, inspected=inspected, styles=config.styles_in("path"))
        self.headers = {name: header_template(config, name) for name in config.headers}
        reads = [
            path
            for source in (config.query, config.cookies)
            if source
            for path in expression(source).syntax.reads
        ]
        self._used_by_url = {path[1] for path in (*self.url.paths, *reads) if path[0] == "args" and path[1:]}

    def render(self, variables: dict[str, Any]) -> Request:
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
            encode(body, config)  # so that a body that cannot be sent is refused before anyone reviews it
        parameters = pairs_of(query, config.styles_in("query"), repeat_lists=True)
        self._refuse_overrides(parameters)
        url = self.url.fill(variables, urlencode(parameters, quote_via=quote))
        return Request(
            method=config.method, url=url, headers=overlaid(headers, self._own_headers(variables)), body=body
        )

    def check(self, variables: dict[str, Any]) -> str:
        """Try each placeholder that does not wait for the inspection. Gives the URL as far as it is known."""
        for template in self.headers.values():
            template.header(_with_stand_ins(variables, template.paths))
        return self.url.fill(_with_stand_ins(variables, self.url.paths))

    def inspection_headers(self, variables: dict[str, Any]) -> dict[str, str]:
        """The tool's headers, such as an API's version, but for those that are about the write."""
        filled = {
            name: template.header(variables)
            for name, template in self.headers.items()
            if not name.lower().startswith(("if-", "content-", "idempotency-", "x-http-method", "x-method"))
            and not any(path[0] in AFTER_INSPECTION for path in template.paths)
        }
        return overlaid({"Accept": ACCEPT}, filled)

    def _refuse_overrides(self, parameters: list[Pair]) -> None:
        """Many servers take the last of a repeated parameter, which would undo ?owner={principal.id}."""
        dry_run = self.config.inspect and self.config.inspect.dry_run
        names = [unquote(pair.text.partition("=")[0]) for pair in self.url.query]
        fixed = [_steps(name) for name in (*names, *(dry_run.query if dry_run else ()))]
        for key, _ in parameters if fixed else ():
            if any(all(map(eq, _steps(key), steps)) for steps in fixed):
                message = f"The parameter {shorten(key)} is set by the tool itself; leave it out."
                raise Declined("model", "invalid_arguments", message)

    def _own_headers(self, variables: dict[str, Any]) -> dict[str, str | None]:
        filled: dict[str, str | None] = {}
        for name, template in self.headers.items():
            if name.lower() != "if-match":
                filled[name] = template.header(variables)
            elif self.config.inspect and variables["resource"] is None:
                filled["If-None-Match"] = "*"  # what was checked is that it does not exist
            elif not is_weak(value := template.header(variables)):
                filled[name] = value
            elif not any(path[0] in AFTER_INSPECTION for path in template.paths):
                message = "If-Match can never match a weak ETag, which begins with W/."
                raise Declined("model", "invalid_arguments", message)
        if self.config.cookies:
            cookies = evaluate("cookies", self.config.cookies, variables, dict)
            pairs = pairs_of(cookies, self.config.styles_in("cookie"), repeat_lists=True)
            filled["Cookie"] = (
                "; ".join(f"{quote(key)}={quote(text, safe=',')}" for key, text in pairs) or None
            )
        return filled

    def is_condition_lost(self, request: Request) -> bool:
        """Whether the tool has an If-Match that this request had to go without."""
        sent = {name.lower() for name in request["headers"]}
        return "if-match" in map(str.lower, self.headers) and sent.isdisjoint(("if-match", "if-none-match"))


def header_template(config: HttpConfig, name: str) -> Template:
    text, style = config.headers[name], config.styles.get(f"header.{name}")
    styles = {each.strip(): style for each in PLACEHOLDER.findall(text)} if style else {}
    return Template(text, config.inspect is not None, styles)


def is_weak(etag: str | None) -> bool:
    """If-Match compares strongly (RFC 9110, 13.1.1)."""
    return bool(etag and etag.lstrip('"').startswith("W/"))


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


def _steps(key: str) -> list[str]:
    """As loosely as any server reads it: filter[Owner][] is filter, owner."""
    return re.findall(r"[^][\s]+", key.lower()) or [""]
