"""Tools that are a Python file, or a folder of them."""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from dispatch.catalog.kind import Conflict, Failure, Inspection, Invocation, Outcome, Session, Success
from dispatch.catalog.schema.document import Bundle
from dispatch.kinds.sandboxed.failures import declared
from dispatch.kinds.sandboxed.kind import SandboxedKind
from dispatch.kinds.sandboxed.session import SandboxSession
from dispatch.values.strict import canonical, parse_output
from secondkey_common.caching import cached_property

ENTRY_POINTS = ("main.py", "tool.py", "__init__.py")
INSPECTION_KEYS = ("id", "version", "resource", "summary", "before", "after", "link", "refusal")
NOT_JSON = "The tool returned a value that is not JSON."
Function = ast.FunctionDef | ast.AsyncFunctionDef


class PythonKind(SandboxedKind):
    source_key = ("python",)
    takes_folder = True

    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        self.source = bundle.sources.get(name, {})
        programs = [file for file in self.source if file.endswith(".py") or len(self.source) == 1]
        named = [file for file in ENTRY_POINTS if file in self.source]
        self.entry = programs[0] if len(programs) == 1 else next(iter(named), "")
        self.inspects = "inspect" in self._definitions

    @cached_property
    def _definitions(self) -> dict[str, ast.AST]:
        with suppress(SyntaxError, ValueError, RecursionError, KeyError):
            return dict(_top_level(ast.parse(self.source[self.entry])))
        return {}

    def files(self) -> dict[str, Any]:
        return {"files": self.source, "entry": self.entry}

    def problems(self) -> list[str]:
        problems = list(self._syntax_problems()) or list(self._function_problems())
        return [*(f"python: {problem}" for problem in problems), *super().problems()]

    def open(self, invocation: Invocation) -> Session:
        return PythonSession(self, invocation)

    def _syntax_problems(self) -> Iterator[str]:
        if not self.entry:
            yield "a folder needs a main.py that defines `run(args, ctx)`"
        for file, text in self.source.items():
            try:
                if file.endswith(".py") or file == self.entry:
                    compile(text, file, "exec", dont_inherit=True)
            except SyntaxError as error:
                yield f"{file}, line {error.lineno or 1}: {error.msg}"
            except (ValueError, RecursionError, MemoryError):
                yield f"{file} cannot be read as Python"

    def _function_problems(self) -> Iterator[str]:
        if "run" not in self._definitions:
            yield f"{self.entry} must define `run(args, ctx)`"
        for name in ("run", "inspect"):
            function = self._definitions.get(name)
            if (
                isinstance(function, Function)
                and not function.decorator_list
                and not _takes_two(function.args)
            ):
                yield f"{self.entry}, line {function.lineno}: `{name}` must take (args, ctx)"


def _top_level(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a module binds. `import inspect` is the standard library's, so it does not count."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, Function):
            yield child.name, child
        elif isinstance(child, ast.ImportFrom):
            yield from ((alias.asname or alias.name, child) for alias in child.names)
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id, child
        elif not isinstance(child, ast.ClassDef | ast.Lambda | ast.comprehension):
            yield from _top_level(child)


def _takes_two(parameters: ast.arguments) -> bool:
    count = len(parameters.posonlyargs) + len(parameters.args)
    enough = count >= 2 or parameters.vararg is not None
    return enough and count - len(parameters.defaults) <= 2 and None not in parameters.kw_defaults


class PythonSession(SandboxSession):
    def inspect(self) -> Inspection | Failure | None:
        if isinstance(failure := self.prepare(), Failure):
            return failure
        call = {"function": "inspect", "args": self.invocation.args, "context": self.context()}
        reply, step = self.take_step("call", call, inspecting=True)
        if reply.outcome == "conflict":
            return _bad_inspection("may not call ctx.conflict()")
        if reply.outcome not in ("ok", "unusable"):
            return self.failure(reply, step)
        try:
            found = parse_output(reply.body if reply.outcome == "ok" else b"")
        except ValueError:
            return _bad_inspection("must return JSON")
        return None if found is None else _inspection(found)

    def attempt(self, arguments: dict[str, Any], context: dict[str, Any]) -> Outcome:
        reply, step = self.take_step("call", {"function": "run", "args": arguments, "context": context})
        if reply.outcome == "conflict":
            return Conflict()
        if reply.outcome not in ("ok", "unusable"):
            return self.failure(reply, step)
        try:
            return Success(parse_output(reply.body if reply.outcome == "ok" else b""))
        except ValueError:
            return Success(unusable=NOT_JSON)


def _bad_inspection(fault: str) -> Failure:
    return Failure("tool", "invalid_result", f"The tool is faulty: its `inspect` {fault}.", no_effect=True)


def _inspection(found: Any) -> Inspection | Failure:
    if not isinstance(found, dict) or not set(found) <= set(INSPECTION_KEYS):
        return _bad_inspection(
            f"must return None, or an object whose keys are among {', '.join(INSPECTION_KEYS)}"
        )
    id, version, summary, link, refusal = map(found.get, ("id", "version", "summary", "link", "refusal"))
    if type(id) not in (str, int) or id == "":
        return _bad_inspection("must give an `id` that is a string or a whole number")
    if not isinstance(summary or "", str) or not isinstance(link or "", str):
        return _bad_inspection("must give `summary` and `link` as strings")
    if refusal is not None and not isinstance(refusal, dict):
        return _bad_inspection("must give `refusal` as an object with a code and a message")
    if version is None:
        version = hashlib.sha256(canonical([found.get("resource"), found.get("before")]).encode()).hexdigest()
    if refusal is not None:
        reason = declared(refusal.get("code"), refusal.get("message"))
        refusal = {"code": reason.code, "message": reason.message}
    return Inspection(
        str(id),
        version if isinstance(version, str) else canonical(version),
        found.get("resource"),
        summary or "",
        found.get("before"),
        found.get("after"),
        link if link and link.lower().startswith(("https://", "http://")) else "",
        refusal,
    )
