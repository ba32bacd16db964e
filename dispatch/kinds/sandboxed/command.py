"""Tools that are a program in any image: arguments as JSON on stdin, and stdout as the result."""

from contextlib import suppress
from typing import Any

from dispatch.catalog.kind import Invocation, Outcome, Session, Success
from dispatch.kinds.sandboxed.failures import declared
from dispatch.kinds.sandboxed.kind import SandboxedKind
from dispatch.kinds.sandboxed.session import SandboxSession
from dispatch.values.strict import canonical, parse_output


class CommandKind(SandboxedKind):
    may_lack_python = True

    @property
    def runs_code(self) -> bool:  # type: ignore[override]
        """Its input may be a script, unless the tool says otherwise."""
        return self.tool.runs_code is not False

    def problems(self) -> list[str]:
        problems, argv = super().problems(), self.tool.command
        if not argv or not argv[0] or any("\0" in part for part in argv):
            problems.append("command: it must be a program and its arguments, like [jq, .name]")
        if self.sandbox.egress:
            problems.append("sandbox.egress: only Python's `ctx.http` uses it; give a command `tunnels`")
        return problems

    def open(self, invocation: Invocation) -> Session:
        return CommandSession(self, invocation)


class CommandSession(SandboxSession):
    def attempt(self, arguments: dict[str, Any], context: dict[str, Any]) -> Outcome:
        call = {
            "argv": self.kind.tool.command,
            "input": canonical(arguments) + "\n",
            "context": context,
        }
        reply, step = self.take_step("command", {**call, "output": self.kind.limits.output})
        value = _value(reply.body)
        if reply.outcome == "ok":
            return Success(value)
        error = value.get("error") if reply.outcome == "status" and isinstance(value, dict) else None
        # A whole key of its own, so that an upstream's error, printed as it came, is not taken for a promise.
        if isinstance(error, dict) and error.get("no_effect") is True:
            return declared(error.get("code"), error.get("message"))
        return self.failure(reply, step)


def _value(output: bytes) -> Any:
    text = output.decode(errors="replace")
    with suppress(ValueError):
        return parse_output(text)
    return text if text.strip() else None
