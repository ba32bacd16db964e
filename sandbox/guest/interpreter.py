"""Running a model's code as a notebook runs a cell."""

from __future__ import annotations

import ast
import base64
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from types import ModuleType

from . import wire
from .context import Http
from .worker import limit_behind

CELL = "<code>"
MAX_FILES = 20

_cells = sys.modules["__main__"] = ModuleType("__main__")
_plots = count(1)


def run_code(call: wire.Header, http: Http, folder: str) -> wire.Frame:
    os.environ.setdefault("MPLBACKEND", "Agg")
    vars(_cells).setdefault("http", http)
    for name, data in call["files"].items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(base64.b64decode(data))
    before = _files(Path(folder))
    answer: wire.Header = {"result": None, "error": None}
    with _noting_error(answer):
        answer["result"] = _evaluate(call["code"])
    with _noting_error(answer, "A figure could not be drawn. "):
        _save_plots(Path(folder))
    changed = [path for path, stamp in _files(Path(folder)).items() if before.get(path) != stamp]
    answer["files"] = _collect(sorted(changed), Path(folder), room=call["output"] // 2)
    return {"outcome": "ok"}, json.dumps(answer).encode()


@contextmanager
def _noting_error(answer: wire.Header, preface: str = "") -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if limit_behind(error):
            raise
        if not isinstance(error, SystemExit) or error.code:
            answer["error"] = answer["error"] or preface + _describe(error)


def _evaluate(code: str) -> str | None:
    """The last line's value, if that line is an expression."""
    tree = ast.parse(code, CELL)
    last = tree.body[-1] if tree.body else None
    if isinstance(last, ast.Expr):
        tree.body.pop()
    exec(compile(tree, CELL, "exec", dont_inherit=True), vars(_cells))
    if not isinstance(last, ast.Expr):
        return None
    value = eval(compile(ast.Expression(last.value), CELL, "eval", dont_inherit=True), vars(_cells))
    return None if value is None else repr(value)


def _describe(error: BaseException) -> str:
    """The exception and the line of the model's own code, with no other frames."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == CELL]
    if isinstance(error, SyntaxError) and not lines:
        return f"SyntaxError on line {error.lineno}: {error.msg}"
    place = f" on line {lines[-1]}" if lines else ""
    return f"{type(error).__name__}{place}: {str(error)[:2000]}"


def _save_plots(folder: Path) -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        try:
            for number in pyplot.get_fignums():
                pyplot.figure(number).savefig(folder / f"plot-{next(_plots)}.png")
        finally:  # or one bad figure would fail each of the run's later calls
            pyplot.close("all")


def _files(folder: Path) -> dict[Path, tuple[int, int]]:
    readable = (path for path in folder.rglob("*") if os.access(path, os.R_OK))
    paths = (path for path in readable if path.is_file() and not path.is_symlink())
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in paths}


def _collect(paths: list[Path], folder: Path, room: int) -> list[wire.Header]:
    files: list[wire.Header] = []
    for path in paths:
        size = path.stat().st_size
        files.append({"name": str(path.relative_to(folder)), "bytes": size})
        if size <= room and len(files) <= MAX_FILES:
            files[-1]["data"] = base64.b64encode(path.read_bytes()).decode()
            room -= size
    return files
