"""`builtin: python`: a code interpreter for the model."""

import base64
import mimetypes
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dispatch.catalog.kind import Attachment, Failure, Invocation, Outcome, Session, Success
from dispatch.kinds.sandboxed.earlier_files import earlier_files
from dispatch.kinds.sandboxed.failures import size
from dispatch.kinds.sandboxed.kind import SandboxedKind
from dispatch.kinds.sandboxed.session import SandboxSession
from dispatch.values.strict import parse_output

INPUT = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "description": "Python source to run."},
        "files": {
            "type": "array",
            "items": {"type": "string", "maxLength": 200},
            "maxItems": 20,
            "description": "Names of files that earlier calls returned, to put in the working folder. "
            "One with no name goes by its tool's, as in get_invoice.pdf.",
        },
    },
    "required": ["code"],
}
WEAK_ISOLATION = (
    "runs a model's code on the host's kernel ({}); register gVisor with Docker to confine it better"
)
MAX_SHOWN_BEFORE_ERROR = 2000
MAX_INLINE_TEXT = 16 * 1024
MAX_LISTED_FILES = 100


class InterpreterKind(SandboxedKind):
    prefer = "gvisor"
    runs_untrusted_code = runs_code = True

    @property
    def keeps_to_itself(self) -> bool:  # type: ignore[override]
        return not self.sandbox.model_dump(include={"egress", "tunnels", "mounts"}, exclude_defaults=True)

    def input_schema(self) -> dict[str, Any]:
        return INPUT

    def description(self) -> str:
        sandbox = self.sandbox
        sentences = [
            "Run Python code. Gives what it prints, the value of its last line, and the files and "
            "matplotlib figures that it makes in the working folder.",
            "Variables and files are kept between calls."
            if self.shared_state
            else "Each call starts afresh.",
            f"Packages: the standard library{''.join(f', {each}' for each in sandbox.requirements)}.",
            "Fetch URLs with `http(method, url)`." if sandbox.egress else "There is no internet access.",
            f"Limits: {self.tool.timeout:g} seconds, {size(sandbox.memory)} of memory.",
        ]
        return self.tool.description or " ".join(sentences)

    def openings(self, isolation: str) -> Iterator[str]:
        yield from super().openings(isolation)
        if isolation in ("process", "container"):
            yield WEAK_ISOLATION.format(isolation)

    def problems(self) -> list[str]:
        problems = super().problems()
        if self.sandbox.isolation == "none":
            problems.append("sandbox.isolation: a model's code cannot be run with no isolation")
        if self.tool.input not in (INPUT, {"type": "object"}):
            problems.append("input: `builtin: python` has its own, with `code` and `files`")
        return problems

    def open(self, invocation: Invocation) -> Session:
        return InterpreterSession(self, invocation)


class InterpreterSession(SandboxSession):
    def attempt(self, arguments: dict[str, Any], context: dict[str, Any]) -> Outcome:
        given = earlier_files(self.invocation, arguments["files"]) if arguments.get("files") else {}
        if isinstance(given, Failure):
            return given
        cell = {"code": arguments["code"], "files": given, "output": self.kind.limits.output}
        reply, step = self.take_step("code", cell)
        if reply.outcome != "ok":
            return self.failure(reply, step)
        output = step.printed.text
        try:
            answer = parse_output(reply.body)
            files = [_file(each) for each in answer["files"][:MAX_LISTED_FILES]]
            result, error = answer["result"], answer["error"]
        except (ValueError, TypeError, KeyError):
            return Success(unusable="The code interfered with the interpreter's answer.")
        if error:
            # The model wrote this code, so it needs the exception and the line. It gets no other frames.
            cut = "[...]" if len(output) > MAX_SHOWN_BEFORE_ERROR else ""
            printed = f"\nBefore that it printed:\n{cut}{output[-MAX_SHOWN_BEFORE_ERROR:]}" if output else ""
            failure = self.failure(replace(reply, outcome="raised"), step)
            return Failure("tool", "code_error", f"{str(error)[:2500]}{printed}", failure.no_effect)
        value = {"output": output, "result": result, "files": [entry for entry, _ in files]}
        more = len(answer["files"]) - len(files)
        notes = (f"{more} more files are not listed.",) if more else ()
        return Success(value, tuple(attachment for _, attachment in files if attachment), notes=notes)


def _file(sent: dict[str, Any]) -> tuple[dict[str, Any], Attachment | None]:
    """Short text goes in the result, where it is redacted like any other. The rest is attached."""
    name = str(sent["name"])[:200]
    entry: dict[str, Any] = {"name": name, "bytes": int(sent["bytes"])}
    if "data" not in sent:
        return {**entry, "left_out": "too large, or too many files"}, None
    data = base64.b64decode(sent["data"], validate=True)
    media_type = mimetypes.guess_type(name)[0] or "application/octet-stream"
    text = data.decode(errors="replace") if len(data) <= MAX_INLINE_TEXT else "\0"
    if "\0" in text or "\ufffd" in text:
        return entry, Attachment(media_type, data, name)
    return {**entry, "text": text}, None
