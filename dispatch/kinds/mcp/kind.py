"""Tools that another MCP server runs."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from dispatch.catalog.expression_checks import CALL_VARIABLES, Slot
from dispatch.catalog.in_force import content_hash
from dispatch.catalog.kind import (
    Confinement,
    Deferred,
    Failure,
    Inspection,
    Invocation,
    Kind,
    Outcome,
    Session,
    Success,
)
from dispatch.catalog.problems import Problem
from dispatch.catalog.schema.document import Bundle
from dispatch.catalog.schema.mcp_source import McpInspect
from dispatch.kinds import previews
from dispatch.kinds.absence import sounds_gone
from dispatch.kinds.http.answers import without_internals
from dispatch.kinds.mcp import gateways, results
from dispatch.kinds.mcp.missing import says_missing
from dispatch.kinds.mcp.pins import pin_of
from dispatch.kinds.mcp.protocol import Json, RpcError
from dispatch.kinds.mcp.stdio import Program
from dispatch.kinds.mcp.upstream import Upstream
from dispatch.kinds.previews import Declined
from dispatch.policy.cel.expressions import expression
from dispatch.policy.effect import Request
from dispatch.policy.judge import Start
from dispatch.values.patches import edited_text
from dispatch.values.strict import canonical
from secondkey_common.caching import cached_property


class McpKind(Kind):
    marks_errors = True

    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        assert self.tool.mcp
        self.source = self.tool.mcp
        self.server = bundle.config.mcp_servers[self.source.server]
        self.pins = bundle.pins[self.source.server]
        self.inspects = self.source.inspect is not None
        self.remote = self.server.url is not None
        self.fresh_until: dict[str, float] = {}  # by tenant: how long its last check of the pins holds
        self.hostnames = [urlsplit(self.server.url).hostname or ""] if self.server.url else []
        self.host = urlsplit(self.server.url).netloc if self.server.url else f"mcp {self.source.server}"
        self.program = None if self.remote else Program(name, bundle)
        if self.program and self.program.lifetime == "run":
            self.shared_state = self.program.shared_state

    @cached_property
    def pins_hash(self) -> str:
        return content_hash([self.source.server, self.server.prefix, list(map(pin_of, self.pins.values()))])

    def problems(self) -> list[str]:
        return [
            *(self.program.problems() if self.program else ()),
            *previews.as_messages(self._inspection_problems()),
        ]

    def credential_names(self) -> list[str]:
        return [self.server.credential] if self.server.credential else []

    def pin(self) -> str:
        return self.source.pin

    def own_schemas(self) -> list[str]:
        settings = self.server.tools.get(self.source.name)
        return [key for key in super().own_schemas() if settings and key in settings.model_fields_set]

    def is_prepared(self, tenant: str) -> bool:
        """`run` checks the pins too. Checking ahead only spares reviewers a write that could not run."""
        is_checked = self.tool.effect == "read" or time.monotonic() < self.fresh_until.get(tenant, 0)
        return self.remote and is_checked and not self.tool.high_impact and not self.oauth

    def least_isolation(self) -> str | None:
        return self.program.least_isolation() if self.program else None

    def bound(self) -> Any:
        credential = self.bundle.config.credentials.get(self.server.credential or "")
        return {
            "server": self.server.model_dump(mode="json", include={"command", "url", "headers"}),
            "credential": credential and credential.model_dump(mode="json", exclude_unset=True),
            "reader": self.source.inspect and pin_of(self.pins[self.source.inspect.tool]),
        }

    def check(self, variables: dict[str, Any]) -> Failure | None:
        inspect = self.source.inspect
        if inspect is None or "principal" in variables:
            return None
        needs_one = previews.reads_principal(inspect, inspect.args, inspect.missing_when, inspect.edits)
        return previews.needs_principal().failure if needs_one else None

    def resource_id(self, variables: dict[str, Any]) -> str | None:
        if inspect := self.source.inspect:
            with suppress(Declined):
                if inspect.id is None:
                    arguments = canonical(self.reader_arguments(inspect, variables))
                    return f"{self.source.server}/{inspect.tool} {arguments}"
                if not expression(inspect.id).names & {"resource", "version"}:
                    return previews.identifier("id", inspect.id, variables)
        return None

    def request(self, variables: dict[str, Any]) -> Request:
        body = {"name": self.source.name, "arguments": variables["args"]}
        return Request(method="tools/call", url=f"mcp:{self.source.server}", headers={}, body=body)

    def reader_arguments(self, inspect: McpInspect, variables: dict[str, Any]) -> Json:
        if inspect.args:
            return dict(previews.evaluate("args", inspect.args, variables, dict))
        taken = self.pins[inspect.tool]["inputSchema"].get("properties", {})
        return {name: value for name, value in variables["args"].items() if name in taken}

    def open(self, invocation: Invocation) -> "McpSession":
        return McpSession(self, invocation)

    def _inspection_problems(self) -> Iterator[Problem]:
        if (inspect := self.source.inspect) is None:
            return
        place, schema = ("mcp", "inspect"), self.tool.input
        yield from previews.preview_problems(inspect, place, schema)
        if inspect.missing_when:
            slot = Slot((*place, "missing_when"), inspect.missing_when, bool)
            yield from previews.shown_problems(slot, schema, CALL_VARIABLES | {"result"})
            if inspect.missing != "allow":
                yield Problem(slot.place, "it has no effect without `missing: allow`")
        if inspect.edits:
            slot = Slot((*place, "edits"), inspect.edits, list)
            yield from previews.shown_problems(slot, schema, CALL_VARIABLES)
            if not inspect.text or inspect.before or inspect.after or inspect.patch:
                yield Problem(
                    slot.place, "it needs `text: true`, and takes the place of before, after and patch"
                )
        needed = self.pins[inspect.tool]["inputSchema"].get("required", ())
        if inspect.args:
            yield from previews.shown_problems(
                Slot((*place, "args"), inspect.args, dict), schema, CALL_VARIABLES
            )
        elif missing := [name for name in needed if name not in schema.get("properties", ())]:
            yield Problem(
                place, f"{inspect.tool} needs {', '.join(missing)}, which this tool does not take; give args"
            )


@dataclass
class McpSession(Session):
    kind: McpKind
    invocation: Invocation

    @cached_property
    def upstream(self) -> Upstream:
        return Upstream(self.kind, self.invocation, self)

    def prepare(self) -> Confinement | Failure | None:
        try:
            return self.upstream.make_ready()
        except Declined as declined:
            return declined.failure

    def inspect(self) -> Inspection | Failure:
        kind, variables = self.kind, self.invocation.variables
        config = kind.source.inspect
        assert config
        id, resource = kind.resource_id(variables) or kind.source.server, None
        try:
            seen = self._call(config.tool, kind.reader_arguments(config, variables), as_text=config.text)
            if isinstance(seen, Deferred):
                raise Declined("tool", "tool_error", "The tool's server has the inspection waiting.")
            if isinstance(seen, Failure) and config.missing == "allow" and self._says_missing(config, seen):
                found = previews.inspect_resource(config, variables, None, id=id)
                return replace(found, request=kind.request(variables))
            if isinstance(seen, Failure) or seen.unusable:
                failure = (
                    seen if isinstance(seen, Failure) else Failure("tool", "invalid_result", seen.unusable)
                )
                # MCP reports an API's outage as it does any error, and this read has worked before.
                is_unexplained = failure is seen and not (failure.no_effect or sounds_gone(failure.message))
                outage = failure.outage or (self.invocation.is_approved and is_unexplained)
                raise Declined.by(replace(failure, no_effect=True, outage=outage))
            resource = "" if seen.value is None else seen.value
            version = content_hash(
                [resource, [hashlib.sha256(each.data).hexdigest() for each in seen.attachments]]
            )
            found = previews.inspect_resource(config, variables, resource, id=id, etag=version)
            # Text beside a picture is not the file, so no change to it is worked out.
            is_whole = not (config.text and (seen.attachments or seen.notes))
            change = _change(config, variables, found) if is_whole else None
        except Declined as declined:
            return previews.undescribed(declined, resource, id=id)
        before, after = change or (resource, resource)
        found = replace(found, before=before, after=after)
        return replace(found, request=kind.request(variables))

    def run(self, start: Start, idempotency_key: str) -> Outcome:
        is_write = self.kind.tool.effect == "write"
        outcome = self._call(
            self.kind.source.name, start.effect.arguments, idempotency_key if is_write else ""
        )
        return replace(outcome, no_effect=True) if isinstance(outcome, Failure) and not is_write else outcome

    def follow(self, handle: dict[str, str], *, cancel: bool) -> Outcome:
        try:
            if cancel:
                self.upstream.cancel(handle["handle"])
            result = self.upstream.call(handle["tool"], {"handle": handle["handle"], "seconds": 0}, "")
        except Declined as declined:
            return replace(declined.failure, no_effect=False, transient=True, answer=None)
        if gateways.call_in(result) is None:
            return Failure("tool", "tool_error", "The tool's server no longer knows this call.")
        return results.outcome_of(result, self.kind)

    def stop(self) -> None:
        self.upstream.wire.stop()

    def close(self) -> None:
        self.upstream.wire.close()

    def _says_missing(self, config: McpInspect, failure: Failure) -> bool:
        if failure.answer is None:
            return False
        said, variables = failure.answer.value, self.invocation.variables
        if config.missing_when:
            return bool(
                previews.evaluate("missing_when", config.missing_when, {**variables, "result": said}, bool)
            )
        return says_missing(said, config.tool, self.kind.reader_arguments(config, variables))

    def _call(
        self, name: str, arguments: Json, write_key: str = "", *, as_text: bool = False
    ) -> Success | Failure | Deferred:
        try:
            result = self.upstream.call(name, arguments, write_key)
        except RpcError as error:
            self.diagnostics += f"{error.said[:4000]}\n"
            reason = without_internals(error.said, self.kind)
            return replace(error.failure, message=f"{error.failure.message} {reason}".strip())
        except Declined as declined:
            return declined.failure
        return results.outcome_of(result, self.kind, as_text=as_text)


def _change(config: McpInspect, variables: dict[str, Any], found: Inspection) -> tuple[Any, Any] | None:
    """Before and after, or None if the resource can only be shown as it is."""
    if config.edits:
        edits = previews.evaluate("edits", config.edits, variables, list)
        with suppress(ValueError):
            return found.resource, edited_text(found.resource, edits)
        return None
    if not (config.before or config.after or config.patch):
        return None
    # No schema said what the read gives. If it has none of these fields, all would seem to be new.
    is_unmatched = isinstance(found.after, dict) and not (isinstance(found.before, dict) and found.before)
    return None if config.inferred and config.after and is_unmatched else (found.before, found.after)
