"""Tools that are one request to an HTTP service, sent through the egress door."""

from contextlib import suppress
from typing import Any

from dispatch.catalog.in_force import content_hash
from dispatch.catalog.kind import Failure, Invocation, Kind, Session
from dispatch.catalog.problems import suggestion
from dispatch.catalog.schema.document import Bundle
from dispatch.kinds.http.checks import carries_credential, http_problems
from dispatch.kinds.http.requests import Renderer
from dispatch.kinds.http.routes import Route, rivals_of
from dispatch.kinds.http.session import HttpSession
from dispatch.kinds.http.templates import Template, Url
from dispatch.kinds.previews import (
    Declined,
    as_messages,
    evaluate,
    identifier,
    needs_principal,
    reads_principal,
)
from dispatch.policy import effect
from dispatch.policy.cel.expressions import expression
from dispatch.values.strict import sanitize
from secondkey_common.caching import cached_property


class HttpKind(Kind):
    remote = True
    takes_sandbox = False
    answer_variables = frozenset({"result", "response"})

    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        assert self.tool.http
        self.http = self.tool.http
        self.inspects = self.http.inspect is not None
        # Kubernetes ignores the query of a DELETE that has a body, and deletes.
        self.dry_run = (
            self.http.inspect.dry_run if self.http.inspect and self.http.method != "DELETE" else None
        )
        self.tries = self.dry_run is not None
        self.credential = bundle.config.credentials.get(self.http.credential or "")

    @cached_property
    def renderer(self) -> Renderer:
        return Renderer(self.http)

    @cached_property
    def inspection_urls(self) -> list[Url]:
        texts = self.http.inspect.urls if self.http.inspect else ()
        return [Url(text, styles=self.http.styles_in("path")) for text in texts]

    @cached_property
    def dry_run_url(self) -> Url | None:
        text = self.dry_run and self.dry_run.url
        return Url(text, inspected=True, styles=self.http.styles_in("path")) if text else None

    @cached_property
    def also_urls(self) -> dict[str, Url]:
        return {name: Url(url) for name, url in self.http.inspect.also.items()} if self.http.inspect else {}

    @cached_property
    def urls(self) -> list[Url]:
        return [
            url
            for url in (self.renderer.url, *self.inspection_urls, *self.also_urls.values(), self.dry_run_url)
            if url
        ]

    @cached_property
    def host(self) -> str:  # type: ignore[override]
        return self.renderer.url.host

    @cached_property
    def hostnames(self) -> list[str]:  # type: ignore[override]
        return sorted({url.hostname for url in self.urls})

    @cached_property
    def _rivals(self) -> dict[Url, list[Route]]:
        methods = dict.fromkeys((self.renderer.url, self.dry_run_url), self.http.method)
        methods |= {url: self.http.inspect.method for url in self.inspection_urls if self.http.inspect}
        return {url: rivals_of(methods.get(url, "GET"), url.text, self.bundle.config) for url in self.urls}

    def inspection_address(self, variables: dict[str, Any]) -> str | None:
        """None when nothing is to be read."""
        assert self.http.inspect
        for url in self.inspection_urls:
            try:
                return self.address(url, variables)
            except Declined as declined:
                if isinstance(self.http.inspect.url, str) or declined.failure.error_class != "model":
                    raise
        return None

    def inspection_body(self, variables: dict[str, Any]) -> Any:
        source = self.http.inspect and self.http.inspect.body
        return evaluate("inspect.body", source, variables) if source else None

    def default_id(self, variables: dict[str, Any]) -> str:
        """What is read or, when nothing is, the write itself."""
        if (address := self.inspection_address(variables)) is None:
            return (
                f"{self.renderer.check(variables).partition('?')[0]}#{content_hash(variables['args'])[:12]}"
            )
        body = self.inspection_body(variables)
        return address if body is None else f"{address}#{content_hash(body)[:12]}"

    def address(self, url: Url, variables: dict[str, Any]) -> str:
        """For an inspection, which goes out before anyone has approved anything."""
        filled = url.fill(variables)
        self._refuse_other_routes(url, filled)
        return filled

    def _refuse_other_routes(self, url: Url, filled: str) -> None:
        """`POST /orders/{order}` must not become another tool's `POST /orders/refund_all`."""
        if any(route.matches(filled) for route in self._rivals[url]):
            message = "With these arguments its address is one that belongs to another tool."
            raise Declined("model", "invalid_arguments", message)

    @cached_property
    def _needs_principal(self) -> bool:
        """Known beforehand for a tool with an inspection, so that nothing is fetched in vain."""
        http = self.http
        in_urls = any(path[0] == "principal" for url in self.urls for path in url.paths)
        return in_urls or bool(
            http.inspect and reads_principal(http.inspect, http.inspect.body, http.body, http.query)
        )

    def problems(self) -> list[str]:
        if (name := self.http.credential) is not None and not self.credential:
            hint = suggestion(name, self.bundle.config.credentials)
            return [f"http.credential: there is no credential named {name}{hint}"]
        return as_messages(http_problems(self.tool, self.http, self.credential))

    def credential_names(self) -> list[str]:
        return [self.http.credential] if self.http.credential else []

    def is_prepared(self, tenant: str) -> bool:
        return not self.oauth

    def binding(self) -> str:
        return super().binding() if self.inspection_urls else "arguments"

    def pin(self) -> str:
        return content_hash(self.http.model_dump(mode="json", exclude_unset=True)) if self.tries else ""

    def bound(self) -> Any:
        return self.credential.model_dump(mode="json", exclude_unset=True) if self.credential else None

    def way_of_inspecting(self) -> object:
        http, finds = self.http, {"url", "method", "body", "resource", "omit", "also", "missing", "version"}
        return http.inspect and (http.credential, http.inspect.model_dump(include=finds))

    def secret_paths(self) -> set[tuple[str, ...]]:
        headers = [text for name, text in self.http.headers.items() if carries_credential(name)]
        paths = {path for text in headers for path in Template(text, self.inspects).paths}
        return paths - {("principal", "id"), ("version",)}

    def check(self, variables: dict[str, Any]) -> Failure | None:
        if "principal" not in variables and self._needs_principal:
            return needs_principal().failure
        try:
            if self.inspects:
                self.inspection_address(variables)
                self._refuse_other_routes(self.renderer.url, self.renderer.check(variables))
            else:
                self.checked_request(variables)
        except Declined as declined:
            return declined.failure
        return None

    def checked_request(self, variables: dict[str, Any]) -> effect.Request:
        request = self.renderer.render(variables)
        self._refuse_other_routes(self.renderer.url, request["url"])
        if (self.http.body or self.inspects) and sanitize(request, depth=1) != request:
            message = "The request is nested too deeply, or has too large a number, to be shown exactly."
            raise Declined("tool", "tool_error", message)
        return request

    def request(self, variables: dict[str, Any]) -> effect.Request | None:
        with suppress(Declined):
            return self.renderer.render(variables)
        return None

    def resource_id(self, variables: dict[str, Any]) -> str | None:
        source = self.http.inspect.id if self.http.inspect else None
        with suppress(Declined):
            if source is None:
                return self.default_id(variables) if self.inspects else None
            if not expression(source).names & {"resource", "version"}:
                return identifier("id", source, variables)
        return None

    def open(self, invocation: Invocation) -> Session:
        return HttpSession(self, invocation)
