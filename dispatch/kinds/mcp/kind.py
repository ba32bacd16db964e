"""Tools that another MCP server runs."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from dispatch.catalog import content_hash
from dispatch.config.document import Bundle
from dispatch.config.expression_checks import CALL_VARIABLES, Slot
from dispatch.config.mcp_pins import pin_of
from dispatch.config.mcp_source import McpInspect
from dispatch.config.problems import Problem
from dispatch.expressions import expression
from dispatch.kinds import previews
from dispatch.kinds.base import Confinement, Failure, Inspection, Invocation, Kind, Outcome, Session, Success
from dispatch.kinds.mcp import results
from dispatch.kinds.mcp.protocol import Json, RpcError
from dispatch.kinds.mcp.stdio import Program
from dispatch.kinds.mcp.upstream import Upstream
from dispatch.kinds.previews import Declined
from dispatch.values.strict import canonical


class McpKind(Kind):
    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        assert self.tool.mcp
        self.source = self.tool.mcp
        self.server = bundle.config.mcp_servers[self.source.server]
        self.pins = bundle.pins[self.source.server]
        self.inspects = self.source.inspect is not None
        self.remote = self.server.url is not None
        # `run` checks the pins too. Checking ahead only spares reviewers a call that could not run.
        self.needs_preparing = not self.remote or self.tool.effect == "write" or self.tool.high_impact
        self.hostnames = [urlsplit(self.server.url).hostname or ""] if self.server.url else []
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

    def bound(self) -> Any:
        credential = self.bundle.config.credentials.get(self.server.credential or "")
        return {
            "server": self.server.model_dump(mode="json", include={"command", "url", "headers"}),
            "credential": credential and credential.model_dump(mode="json", exclude_unset=True),
            "reader": self.source.inspect and pin_of(self.pins[self.source.inspect.tool]),
        }

    def check(self, variables: dict[str, Any]) -> Failure | None:
        inspect = self.source.inspect
        if inspect and "principal" not in variables and previews.reads_principal(inspect, inspect.args):
            return previews.needs_principal().failure
        return None

    def resource_id(self, variables: dict[str, Any]) -> str | None:
        if inspect := self.source.inspect:
            with suppress(Declined):
                if inspect.id is None:
                    arguments = canonical(self.reader_arguments(inspect, variables))
                    return f"{self.source.server}/{inspect.tool} {arguments}"
                if not expression(inspect.id).names & {"resource", "version"}:
                    return previews.identifier("id", inspect.id, variables)
        return None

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

    def request(self) -> dict[str, Any]:
        body = {"name": self.kind.source.name, "arguments": self.invocation.args}
        return {"method": "tools/call", "url": f"mcp:{self.kind.source.server}", "headers": {}, "body": body}

    def inspect(self) -> Inspection | Failure:
        kind, variables = self.kind, self.invocation.variables
        config = kind.source.inspect
        assert config
        id, resource = kind.resource_id(variables) or kind.source.server, None
        try:
            seen = self._call(config.tool, kind.reader_arguments(config, variables))
            if isinstance(seen, Failure) or seen.unusable:
                failure = (
                    seen if isinstance(seen, Failure) else Failure("tool", "invalid_result", seen.unusable)
                )
                raise Declined.by(replace(failure, no_effect=True))
            resource = "" if seen.value is None else seen.value
            version = content_hash(
                [resource, [hashlib.sha256(each.data).hexdigest() for each in seen.attachments]]
            )
            found = previews.inspect_resource(config, variables, resource, id=id, etag=version)
        except Declined as declined:
            return previews.undescribed(declined, resource, id=id)
        if not (config.before or config.after):
            found = replace(found, before=resource, after=resource)
        return replace(found, request=self.request())

    def run(self, inspection: Inspection | None, idempotency_key: str) -> Outcome:
        is_write = self.kind.tool.effect == "write"
        outcome = self._call(self.kind.source.name, self.invocation.args, idempotency_key if is_write else "")
        return replace(outcome, no_effect=True) if isinstance(outcome, Failure) and not is_write else outcome

    def stop(self) -> None:
        self.upstream.wire.stop()

    def close(self) -> None:
        self.upstream.wire.close()

    def _call(self, name: str, arguments: Json, write_key: str = "") -> Success | Failure:
        tool, hostnames = self.kind.tool, self.kind.hostnames
        try:
            result = self.upstream.call(name, arguments, write_key)
        except RpcError as error:
            self.diagnostics += f"{error.said[:4000]}\n"
            reason = results.reason_given(error.said, tool, hostnames) if error.failure.no_effect else ""
            return replace(error.failure, message=f"{error.failure.message} {reason}".strip())
        except Declined as declined:
            return declined.failure
        return results.outcome_of(result, tool, hostnames)
