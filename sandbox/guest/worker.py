"""The process that runs the tool. It answers each step from the host with one reply."""

from __future__ import annotations

import _thread
import errno
import json
import math
import os
import resource
import sys
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType

from . import wire
from .context import Context, Ending, Http, HttpError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PACKAGES = "/opt/secondkey/packages"


def _plain(value: object) -> object:
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if any(kind.__name__ in ("Decimal", "UUID", "timedelta") for kind in type(value).__mro__):
        return str(value)
    raise TypeError(f"a value of type {type(value).__name__} is not JSON")


def _is_refused_fork(error: BaseException | None) -> bool:
    """A socket that would block raises the same error, so it matters where it was raised."""
    if not isinstance(error, BlockingIOError) or not (place := error.__traceback__):
        return False
    while place.tb_next:
        place = place.tb_next
    return any("fork" in name or "spawn" in name for name in place.tb_frame.f_code.co_names)


def limit_behind(error: BaseException | None) -> str:
    """Which of the sandbox's limits caused this exception, if any did."""
    for _ in range(10):
        if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
            return "memory"
        if isinstance(error, OSError) and error.errno == errno.ENOSPC:
            return "disk"
        if _is_refused_fork(error) or (
            isinstance(error, RuntimeError) and "can't start new thread" in str(error)
        ):
            return "pids"
        error = error and (error.__cause__ or error.__context__)
    return ""


def _failure(error: BaseException) -> wire.Frame:
    if isinstance(error, Ending):
        return error.header, b""
    if limit := limit_behind(error):
        return {"outcome": "limit", "limit": limit}, b""
    import traceback

    text = "".join(traceback.format_exception(type(error), error, error.__traceback__))
    header: wire.Header = {"outcome": "raised", "exception": type(error).__name__}
    if isinstance(error, HttpError):
        header.update(outcome="http", reason=error.reason, status=error.status)
    return header, text[-16384:].encode(errors="replace")


def _put_packages_first() -> None:
    """Ahead of any that the image has, here and in each Python that the tool starts."""
    sys.path.insert(0, PACKAGES)
    os.environ["PYTHONPATH"] = ":".join(filter(None, (PACKAGES, os.environ.get("PYTHONPATH"))))


class Worker:
    def __init__(self, options: wire.Header, steps: int, responses: int, replies: int) -> None:
        self.steps = wire.Reader(steps)
        self.replies = replies
        self.writing = _thread.allocate_lock()
        self.http = Http(self.send, wire.Reader(responses))
        self.scratch = options["scratch"]
        self.modules: dict[str, ModuleType] = {}
        self.tool: wire.Header = {}
        for name, most in options["rlimits"].items():
            resource.setrlimit(getattr(resource, name), (most, most))
        if "RLIMIT_DATA" in options["rlimits"]:
            _thread.stack_size(2 * 1024 * 1024)  # that limit counts each thread's whole stack
        os.mkdir(f"{self.scratch}/work")
        os.chdir(f"{self.scratch}/work")
        os.environ.update(HOME=self.scratch, TMPDIR=self.scratch)
        if options["packages"]:
            _put_packages_first()

    def send(self, header: wire.Header, body: bytes = b"") -> None:
        with self.writing:
            wire.write(self.replies, header, body)

    def serve(self) -> None:
        pid = os.getpid()
        steps = {"setup": self.setup, "call": self.call, "command": self.command, "code": self.code}
        while True:
            step, body = self.steps.next()
            try:
                self._allow_cpu(step["cpu_time"])
                header, body = steps[step["type"]](json.loads(body))
            except BaseException as error:
                header, body = _failure(error)
            if os.getpid() != pid:  # the tool forked, and both halves returned
                os._exit(0)
            if len(body) > step["output"] and header["outcome"] != "raised":
                header, body = {"outcome": "limit", "limit": "output"}, b""
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
                1 if sys.platform == "darwin" else 1024
            )
            self.send({**header, "type": "reply", "step": step["step"], "peak_memory": peak}, body)

    def _allow_cpu(self, seconds: float | None) -> None:
        if seconds:
            used = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
            hard = resource.getrlimit(resource.RLIMIT_CPU)[1]
            resource.setrlimit(resource.RLIMIT_CPU, (max(round(used + seconds), math.ceil(used)), hard))

    def setup(self, tool: wire.Header) -> wire.Frame:
        """Runs none of the tool's code."""
        if self.tool.get("before_snapshot") and (random := sys.modules.get("random")):
            random.seed()  # or each clone of a snapshot would go on from the same state
        self.tool = tool
        os.environ.update(tool["env"])
        folder = f"{self.scratch}/.tools/{tool['version']}"
        if tool["version"] not in self.modules:
            for name, text in tool["files"].items():
                os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
                with open(f"{folder}/{name}", "w", encoding="utf-8") as file:
                    file.write(text)
        return {"outcome": "ok"}, b""

    def _module(self) -> ModuleType:
        version = self.tool["version"]
        if version not in self.modules:
            folder = f"{self.scratch}/.tools/{version}"
            # A package, so that its other files can be imported both by name and relatively.
            name, path = f"tool_{version}", f"{folder}/{self.tool['entry']}"
            loader = SourceFileLoader(name, path)
            module = sys.modules[name] = ModuleType(name)
            module.__spec__ = ModuleSpec(name, loader, origin=path, is_package=True)
            module.__file__, module.__path__, module.__package__ = path, [folder], name
            if len(self.tool["files"]) > 1:
                self._forget_neighbours()
                sys.path.insert(0, folder)
            loader.exec_module(module)
            self.modules[version] = module
        return self.modules[version]

    def _forget_neighbours(self) -> None:
        """Tools that share a run's sandbox may each have a file of the same name."""
        for name, module in list(sys.modules.items()) if self.modules else ():
            ours = (getattr(module, "__file__", None) or "").startswith(f"{self.scratch}/.tools/")
            if ours and not name.startswith("tool_"):
                del sys.modules[name]

    def call(self, call: wire.Header) -> wire.Frame:
        function = getattr(self._module(), call["function"])
        value: Any = function(call["args"], Context(call["context"], self.http))
        if hasattr(value, "__await__"):
            import asyncio

            value = asyncio.run(value)
        try:
            text = json.dumps(value, default=_plain, ensure_ascii=False)
        except (TypeError, ValueError, RecursionError) as error:
            return {"outcome": "unusable"}, str(error).encode(errors="replace")
        return {"outcome": "ok"}, text.encode(errors="backslashreplace")

    def command(self, call: wire.Header) -> wire.Frame:
        from .command import run_command

        return run_command(call)

    def code(self, call: wire.Header) -> wire.Frame:
        from .interpreter import run_code

        return run_code(call, self.http, f"{self.scratch}/work")
