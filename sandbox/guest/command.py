"""Running a `command` tool: JSON on its stdin, and its stdout as the result."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile

from . import wire


def run_command(call: wire.Header) -> wire.Frame:
    environment = {**os.environ, "SECONDKEY_CONTEXT": json.dumps(call["context"])}
    with tempfile.TemporaryFile() as arguments:  # not a pipe, which a command that reads nothing would block
        arguments.write(call["input"].encode())
        arguments.seek(0)
        try:
            process = subprocess.Popen(call["argv"], stdin=arguments, stdout=subprocess.PIPE, env=environment)
        except (FileNotFoundError, PermissionError) as error:
            return {"outcome": "unstarted"}, str(error).encode(errors="replace")
        assert process.stdout
        with process.stdout:
            output = process.stdout.read(call["output"] + 1)
        if len(output) > call["output"]:
            return {"outcome": "limit", "limit": "output"}, b""
        code = process.wait()
        if code and os.fstatvfs(arguments.fileno()).f_bavail == 0:  # closing it will free some room
            return {"outcome": "limit", "limit": "disk", "exit_code": code}, b""
    return {"outcome": "status" if code else "ok", "exit_code": code if code >= 0 else 128 - code}, output
