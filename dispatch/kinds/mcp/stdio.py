"""An MCP server that is a program, kept in a sandbox between calls."""

import json
import shutil
import sys
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from dispatch.catalog.in_force import content_hash
from dispatch.catalog.kind import Confinement, Failure, Invocation, Outcome, Session
from dispatch.catalog.schema.document import Bundle
from dispatch.kinds.mcp.protocol import Forgotten, Json, Link, Wire, garbled
from dispatch.kinds.previews import Declined
from dispatch.kinds.sandboxed.failures import size
from dispatch.kinds.sandboxed.kind import SandboxedKind
from dispatch.kinds.sandboxed.session import SandboxSession
from sandbox.box import Box

NOT_STARTED = Failure(
    "tool", "unreachable", "The tool's server could not be started.", no_effect=True, outage=True
)
ENDED = Failure("tool", "tool_error", "The tool's server ended before it answered.", transient=True)

_links: WeakKeyDictionary[Box, Link] = WeakKeyDictionary()


@cache
def _guest() -> dict[str, Any]:
    source = files("dispatch.kinds.mcp").joinpath("guest.py").read_text("utf-8")
    return {"files": {"mcp_guest.py": source}, "entry": "mcp_guest.py"}


class Program(SandboxedKind):
    """The sandbox that one tool's server runs in."""

    may_lack_python = True

    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        assert self.tool.mcp
        self.server = bundle.config.mcp_servers[self.tool.mcp.server]
        self.argv = self.server.command or []
        self.inspects = self.tool.mcp.inspect is not None
        # A server takes seconds to start, so unless told otherwise it is kept between runs.
        self.lifetime = self.sandbox.lifetime if "lifetime" in self.sandbox.model_fields_set else "tenant"
        same = [self.tool.mcp.server, self.argv, self.sandbox.model_dump(mode="json")]
        self.shared_state = "" if self.lifetime == "call" else content_hash(same)[:16]

    def files(self) -> dict[str, Any]:
        return _guest()

    def openings(self, isolation: str) -> Iterator[str]:
        for opening in super().openings(isolation):
            yield opening.replace("the run's", "this server's") if self.lifetime == "tenant" else opening

    def problems(self) -> list[str]:
        problems = super().problems()
        if not self.argv[0] or any("\0" in part for part in self.argv):
            problems.append("the server's command must be a program and its arguments")
        if self.sandbox.egress:
            problems.append("sandbox.egress: only Python's `ctx.http` uses it; give a server `tunnels`")
        if self.inspects and self.sandbox.tunnels and self.sandbox.inspect_egress == "read":
            problems.append(
                "sandbox.tunnels: an inspection could use them too; allow it with `inspect_egress: any`"
            )
        return problems

    def open(self, invocation: Invocation) -> "ProgramSession":
        return ProgramSession(self, invocation)


class ProgramSession(SandboxSession):
    @property
    def box(self) -> Box | None:
        return self._loan.box if self._loan else None

    def attempt(self, arguments: dict[str, Any], context: dict[str, Any]) -> Outcome:
        raise NotImplementedError("The MCP session drives it, a message at a time.")


class StdioWire(Wire):
    handshake_first = True

    def __init__(self, name: str, bundle: Bundle, invocation: Invocation, session: Session) -> None:
        self._program = Program(name, bundle)
        self._invocation, self._session = invocation, session
        self._sandbox: ProgramSession | None = None

    def open(self) -> Confinement:
        if self._sandbox is None:
            self._sandbox = self._program.open(replace(self._invocation, run_id=self._keeper()))
            self._sandbox.trace = self._session.trace
        prepared = self._sandbox.prepare()
        self._take_diagnostics()
        if isinstance(prepared, Failure):
            raise Declined.by(prepared)
        assert self._sandbox.box
        self.link = _links.setdefault(self._sandbox.box, Link())
        return prepared

    def forget(self) -> None:
        if self._sandbox and (box := self._sandbox.box):
            box.channel.close()

    def stop(self) -> None:
        if sandbox := self._sandbox:
            sandbox.stop()

    def close(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def send(self, message: Json, deadline: float, *, repeatable: bool, headers: dict[str, str]) -> Json:
        said = self._exchange(message, deadline)
        if isinstance(answer := said.get("answer"), dict):
            if said.get("changed"):
                self.link.checked_at = 0
            return answer
        self.forget()
        if "unsent" in said:
            self._session.diagnostics += f"{said['unsent']}\n"
            raise Forgotten if self.link.revision else Declined.by(NOT_STARTED)
        if "too_large" in said:
            raise garbled(f"more than {size(self._program.sandbox.output)}")
        raise Declined.by(ENDED if self.link.revision else NOT_STARTED)

    def _exchange(self, message: Json, deadline: float) -> Json:
        sandbox, program = self._sandbox, self._program
        assert sandbox and sandbox.box  # noqa: PT018
        if sandbox.box.channel.closed:
            raise Forgotten if self.link.revision else Declined.by(NOT_STARTED)
        program.limits = replace(program.limits, timeout=deadline - time.monotonic())
        arguments = {"argv": self._argv(sandbox.box), "message": message, "most": program.sandbox.output}
        call = {"function": "exchange", "args": arguments, "context": {"principal": None}}
        reply, step = sandbox.take_step("call", call)
        self._take_diagnostics()
        if reply.outcome != "ok":
            self.forget()
            # Not even a declared failure is believed: only the server's own answer can say "no effect".
            raise Declined.by(replace(sandbox.failure(reply, step), no_effect=False))
        try:
            said = json.loads(reply.body.decode(errors="replace"))
        except (ValueError, RecursionError):
            said = None
        return said if isinstance(said, dict) else {}

    def _argv(self, box: Box) -> list[str]:
        """With no isolation, a server that was installed beside the gateway is found too."""
        program, *rest = self._program.argv
        if box.isolation == "none" and not self.link.revision and "PATH" not in self._program.sandbox.env:
            program = (
                shutil.which(program)
                or shutil.which(program, path=str(Path(sys.executable).parent))
                or program
            )
        return [program, *rest]

    def _keeper(self) -> str:
        """Who shares the program, within the tenant. It is started again when one of its secrets changes."""
        program, invocation = self._program, self._invocation
        run = invocation.run_id if program.lifetime == "run" else ""
        principal = "" if program.server.stateless else invocation.principal_id
        return content_hash([run, principal, [invocation.secret(name) for name in program.secrets]])

    def _take_diagnostics(self) -> None:
        assert self._sandbox
        self._session.diagnostics += self._sandbox.diagnostics
        self._sandbox.diagnostics = ""
