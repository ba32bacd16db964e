"""Runs inside the sandbox, as a Python tool would: it keeps an MCP server's program and passes it lines."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

PACKAGES = "/opt/secondkey/packages"

_programs: list[subprocess.Popen[bytes]] = []


def exchange(call: dict[str, Any], _: object) -> dict[str, Any]:
    """Gives `answer`; or `unsent`, if the program was not there to take the message; or `ended`."""
    try:
        program = _program(call["argv"])
        if program.poll() is not None:
            return {"unsent": f"The program had ended, with status {program.returncode}."}
        _write(program, call["message"])
    except OSError as error:
        return {"unsent": str(error)}
    if "id" not in call["message"]:
        return {"answer": {}}
    assert program.stdout
    changed = False
    while line := program.stdout.readline(call["most"]):
        if len(line) == call["most"]:
            return {"too_large": True}
        message = _read(line)
        changed |= message.get("method") == "notifications/tools/list_changed"
        if "method" not in message and message.get("id") == call["message"]["id"]:
            return {"answer": message, "changed": changed}
        if "method" in message and "id" in message:
            _write(program, _reply_to(message))
    return {"ended": True}


def _program(argv: list[str]) -> subprocess.Popen[bytes]:
    if not _programs:
        environment = dict(os.environ)
        if PACKAGES in sys.path:  # the sandbox's `requirements`
            environment["PYTHONPATH"] = os.pathsep.join(
                filter(None, (os.environ.get("PYTHONPATH"), PACKAGES))
            )
            if _is_python_script(script := f"{PACKAGES}/bin/{argv[0]}"):
                argv = [sys.executable, script, *argv[1:]]  # its first line names the host's Python
        _programs.append(
            subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        )
    return _programs[0]


def _is_python_script(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        start = file.read(512)
        return start.startswith(b"#!") and b"python" in start
    return False


def _write(program: subprocess.Popen[bytes], message: dict[str, Any]) -> None:
    assert program.stdin
    program.stdin.write(json.dumps(message).encode() + b"\n")
    program.stdin.flush()


def _read(line: bytes) -> dict[str, Any]:
    try:
        message = json.loads(line.decode(errors="replace"), strict=False)
    except ValueError:
        message = None
    if isinstance(message, dict):
        return message
    os.write(2, line)  # some servers log to the wrong stream
    return {}


def _reply_to(request: dict[str, Any]) -> dict[str, Any]:
    """The gateway offers a server nothing: no model, no roots, and nobody to ask."""
    refusal = {"error": {"code": -32601, "message": "Method not found"}}
    return {
        "jsonrpc": "2.0",
        "id": request["id"],
        **({"result": {}} if request["method"] == "ping" else refusal),
    }
