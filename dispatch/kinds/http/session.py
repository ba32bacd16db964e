"""One call's requests to its service."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from dispatch.catalog.kind import Conflict, Failure, Inspection, Invocation, Outcome, Session
from dispatch.kinds.egress import credentials_for
from dispatch.kinds.http import answers
from dispatch.kinds.http.bodies import encode
from dispatch.kinds.http.dry_runs import try_out
from dispatch.kinds.http.inspections import look
from dispatch.kinds.http.requests import overlaid
from dispatch.kinds.previews import Declined
from dispatch.kinds.results import read_limit
from dispatch.policy import effect
from dispatch.policy.judge import Start
from dispatch.values.paths import shorten
from dispatch.values.redaction import Redactor
from sandbox.egress import Credential, Door, EgressError, Request, Response

if TYPE_CHECKING:
    from dispatch.kinds.http.kind import HttpKind

LONGEST_HEADER = 4000


@dataclass
class HttpSession(Session):
    kind: "HttpKind"
    invocation: Invocation
    _door: Door | None = field(default=None, init=False)
    _stopped: bool = field(default=False, init=False)

    def prepare(self) -> Failure | None:
        """No reviewer is asked about a call that could get no token."""
        found = credentials_for(self.kind.oauth, self.kind.bundle, self.invocation)
        return found if isinstance(found, Failure) else None

    def inspect(self) -> Inspection | Failure | None:
        try:
            return look(self)
        except Declined as declined:
            return declined.failure

    def trial(self, found: Inspection) -> Inspection | Failure:
        try:
            return try_out(self, found)
        except Declined as declined:
            return declined.failure

    def run(self, start: Start, idempotency_key: str) -> Outcome:
        kind = self.kind
        is_write = kind.tool.effect == "write"
        assert start.effect.request
        try:
            request = self.encoded(
                start.effect.request, {"Idempotency-Key": idempotency_key} if is_write else {}
            )
            response = self.send(request, kind.tool.timeout, read_limit(kind.tool), is_write=is_write)
        except Declined as declined:
            return declined.failure
        answer = answers.success(response)
        answer = replace(answer, response={"status": response.status, "headers": response.headers})
        if 200 <= response.status < 300:
            return replace(answer, notes=(*answer.notes, *self._chosen_headers(response)))
        self.note(response)
        failure = answers.failure(response, is_write=is_write, reason=answers.reason_given(response, kind))
        # A write made with GET may have taken effect before the redirect that led to this refusal.
        if is_write and self._door is not None and len(self._door.log) > 1:
            return replace(failure, no_effect=False)
        if is_write and kind.inspects and response.status in kind.http.conflict and failure.no_effect:
            return Conflict()
        return replace(failure, answer=answer)

    def stop(self) -> None:
        self._stopped = True
        if door := self._door:
            door.abort()

    def encoded(self, shown: effect.Request, defaults: dict[str, str]) -> Request:
        body, describing = encode(shown["body"], self.kind.http)
        headers = overlaid(defaults, {**shown["headers"], **describing})
        repeatable = False if self.kind.tool.effect == "write" else None  # even a GET, if it is a write
        return Request(shown["method"], shown["url"], headers, body, repeatable=repeatable)

    def send(self, request: Request, timeout: float, max_bytes: int, *, is_write: bool) -> Response:
        credentials = self._credentials()
        response = self._send(request, credentials, timeout, max_bytes, is_write=is_write)
        # A 401 proves that nothing ran, unless a redirect led to it.
        if response.status == 401 and self.kind.oauth and self._door and len(self._door.log) == 1:
            renewed = self._credentials(rejected=credentials)
            return self._send(request, renewed, timeout, max_bytes, is_write=is_write)
        return response

    def _credentials(self, rejected: Sequence[Credential] = ()) -> list[Credential]:
        kind = self.kind
        found = credentials_for(kind.credential_names(), kind.bundle, self.invocation, rejected=rejected)
        if isinstance(found, Failure):
            raise Declined.by(found)
        return found

    def _send(
        self,
        request: Request,
        credentials: list[Credential],
        timeout: float,
        max_bytes: int,
        *,
        is_write: bool,
    ) -> Response:
        kind = self.kind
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

    def note(self, response: Response) -> None:
        self.diagnostics += f"HTTP {response.status}\n{(answers.text_of(response) or '')[:16_000]}\n"

    def _chosen_headers(self, response: Response) -> list[str]:
        names, tool = self.kind.http.response_headers, self.kind.tool
        chosen = {name: response.headers[name.lower()] for name in names if name.lower() in response.headers}
        shown = Redactor(tool.redact, detect=tool.detect_secrets).value(chosen) if chosen else {}
        return [f"{name}: {shorten(value, LONGEST_HEADER)}" for name, value in shown.items()]
