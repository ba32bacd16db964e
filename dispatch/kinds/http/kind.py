"""Tools that are one request to an HTTP service, sent through the egress door."""

import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

from dispatch.config.document import Bundle
from dispatch.config.http import InspectConfig
from dispatch.expressions import expression
from dispatch.kinds.base import Conflict, Failure, Inspection, Invocation, Kind, Outcome, Session
from dispatch.kinds.egress import credentials_for
from dispatch.kinds.http import answers
from dispatch.kinds.http.checks import http_problems
from dispatch.kinds.http.requests import Renderer, overlaid
from dispatch.kinds.http.templates import Url
from dispatch.kinds.previews import (
    Declined,
    as_messages,
    identifier,
    inspect_resource,
    needs_principal,
    reads_principal,
    undescribed,
    with_inspection,
)
from dispatch.results import read_limit
from dispatch.values.redaction import Redactor
from dispatch.values.strict import parse_output
from sandbox.egress import Door, EgressError, Request, Response

MAX_RESOURCE_BYTES = 4 * 1024**2
GONE = (404, 410)


class HttpKind(Kind):
    remote = True
    needs_preparing = False

    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        assert self.tool.http
        self.http = self.tool.http
        self.inspects = self.http.inspect is not None
        self.credential = bundle.config.credentials.get(self.http.credential or "")

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.http)

    @cached_property
    def inspection_url(self) -> Url | None:
        return Url(self.http.inspect.url) if self.http.inspect else None

    @cached_property
    def also_urls(self) -> dict[str, Url]:
        return {name: Url(url) for name, url in self.http.inspect.also.items()} if self.http.inspect else {}

    @cached_property
    def urls(self) -> list[Url]:
        return [url for url in (self.renderer.url, self.inspection_url, *self.also_urls.values()) if url]

    @cached_property
    def _needs_principal(self) -> bool:
        """Known beforehand for a tool with an inspection, so that nothing is fetched in vain."""
        http = self.http
        in_urls = any(path[0] == "principal" for url in self.urls for path in url.paths)
        return in_urls or bool(http.inspect and reads_principal(http.inspect, http.body, http.query))

    def problems(self) -> list[str]:
        return as_messages(http_problems(self.tool, self.http, self.credential))

    def bound(self) -> Any:
        return self.credential.model_dump(mode="json", exclude_unset=True) if self.credential else None

    def check(self, variables: dict[str, Any]) -> Failure | None:
        if "principal" not in variables and self._needs_principal:
            return needs_principal().failure
        try:
            if self.inspection_url:
                self.inspection_url.fill(variables)
                self.renderer.check(variables)
            else:
                self.renderer.render(variables)
        except Declined as declined:
            return declined.failure
        return None

    def resource_id(self, variables: dict[str, Any]) -> str | None:
        source = self.http.inspect.id if self.http.inspect else None
        with suppress(Declined):
            if source is None:
                return self.inspection_url.fill(variables) if self.inspection_url else None
            if not expression(source).names & {"resource", "version"}:
                return identifier("id", source, variables)
        return None

    def open(self, invocation: Invocation) -> Session:
        return HttpSession(self, invocation)


@dataclass
class HttpSession(Session):
    kind: HttpKind
    invocation: Invocation
    _door: Door | None = field(default=None, init=False)
    _stopped: bool = field(default=False, init=False)

    def request(self) -> dict[str, Any] | None:
        with suppress(Declined):
            return asdict(self.kind.renderer.render(self.invocation.variables))
        return None

    def inspect(self) -> Inspection | Failure | None:
        assert self.kind.http.inspect
        try:
            return self._inspect(self.kind.http.inspect)
        except Declined as declined:
            return declined.failure

    def run(self, inspection: Inspection | None, idempotency_key: str) -> Outcome:
        kind = self.kind
        is_write = kind.tool.effect == "write"
        own = {"Idempotency-Key": idempotency_key} if is_write else {}
        try:
            rendered = kind.renderer.render(with_inspection(self.invocation.variables, inspection))
            request = Request(
                rendered.method,
                rendered.url,
                overlaid(own, rendered.headers),
                kind.renderer.encode(rendered.body),
            )
            response = self._send(request, kind.tool.timeout, read_limit(kind.tool), is_write=is_write)
        except Declined as declined:
            return declined.failure
        if 200 <= response.status < 300:
            return answers.success(response)
        self._note(response)
        if is_write and inspection and response.status in kind.http.conflict:
            return Conflict()
        redactor = Redactor(kind.tool.redact, detect=kind.tool.detect_secrets)
        reason = answers.reason_given(response, redactor, {url.hostname for url in kind.urls})
        failure = answers.failure(response, is_write=is_write, reason=reason)
        # A write made with GET may have taken effect before the redirect that led to this refusal.
        was_redirected = self._door is not None and len(self._door.log) > 1
        return replace(failure, no_effect=False) if is_write and was_redirected else failure

    def stop(self) -> None:
        self._stopped = True
        if door := self._door:
            door.abort()

    def _inspect(self, config: InspectConfig) -> Inspection | Failure | None:
        assert self.kind.inspection_url
        variables, deadline = self.invocation.variables, time.monotonic() + self.kind.tool.timeout
        url = self.kind.inspection_url.fill(variables)
        response = self._get(url, deadline)
        is_gone = response.status in GONE
        # Telling "forbidden" from "missing" would tell the caller that someone else's object exists.
        is_hidden = response.status == 403 and answers.retry_after(response) is None
        if is_hidden or (is_gone and config.missing == "deny"):
            return None
        resource = None if is_gone else self._json(response)
        try:
            resource = None if is_gone else self._with_more(resource, deadline)
            found = inspect_resource(
                config, variables, resource, id=url, etag=response.headers.get("etag", "")
            )
            if found.refusal:
                return found
            return replace(
                found, request=asdict(self.kind.renderer.render(with_inspection(variables, found)))
            )
        except Declined as declined:
            return undescribed(declined, resource, id=self.kind.resource_id(variables) or url)

    def _with_more(self, resource: Any, deadline: float) -> Any:
        for name, url in self.kind.also_urls.items():
            if not isinstance(resource, dict):
                raise Declined(
                    "tool", "invalid_result", "The resource is not a JSON object, as `also` needs."
                )
            response = self._get(url.fill({**self.invocation.variables, "resource": resource}), deadline)
            resource = {**resource, name: None if response.status in GONE else self._json(response)}
        return resource

    def _get(self, url: str, deadline: float) -> Response:
        headers = self.kind.renderer.inspection_headers(self.invocation.variables)
        return self._send(
            Request("GET", url, headers), deadline - time.monotonic(), MAX_RESOURCE_BYTES, is_write=False
        )

    def _json(self, response: Response) -> Any:
        """The caller is not yet authorized, so no failure here repeats what the service said."""
        if not 200 <= response.status < 300:
            self._note(response)
            raise Declined.by(answers.failure(response, is_write=False))
        if response.unread_bytes:
            raise Declined("tool", "invalid_result", "The resource is too large to inspect.")
        with suppress(ValueError):
            text = answers.text_of(response) or response.body.decode()
            if (resource := parse_output(text)) is not None:
                return resource
        self._note(response)
        raise Declined("tool", "invalid_result", "The tool's service did not describe the resource in JSON.")

    def _send(self, request: Request, timeout: float, max_bytes: int, *, is_write: bool) -> Response:
        kind = self.kind
        credentials = credentials_for(filter(None, [kind.http.credential]), kind.bundle, self.invocation)
        if isinstance(credentials, Failure):
            raise Declined.by(credentials)
        door = self._door = Door([url.host for url in kind.urls], credentials, max_bytes=max_bytes)
        if self._stopped:
            door.abort()
        headers = {**request.headers, "traceparent": self.invocation.traceparent}
        try:
            return door.send(replace(request, headers=headers), timeout=timeout)
        except EgressError as error:
            sent = door.sent_write or any("status" in entry for entry in door.log)
            raise Declined.by(answers.unanswered(error, is_write=is_write, sent=sent)) from None
        finally:
            self.trace.setdefault("requests", []).extend(door.log)

    def _note(self, response: Response) -> None:
        self.diagnostics += f"HTTP {response.status}\n{(answers.text_of(response) or '')[:16_000]}\n"
