"""Codex runs a command in the folder and the shell that the model names, and leaves both out of the event."""

import json
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from secondkey_hook.hosts import Json

TAIL_BYTES = 1_000_000
PAUSES = (0, 0.02, 0.1)  # the transcript is written in the background
_USUAL_SHELL = re.compile(r"(/usr|/usr/local|/opt/homebrew)?(/bin/)?(ba|z)?sh")


def left_out(event: Json) -> Json:
    """From the model's own call in the transcript, if that is there."""
    path, call_id = event.get("transcript_path"), str(event.get("tool_use_id"))
    for pause in PAUSES[: None if call_id.startswith("call_") else 1] if path else ():
        time.sleep(pause)
        if (given := _arguments(Path(str(path)), call_id)) is not None:
            shell = str(given.get("shell") or "sh")
            return {"workdir": given.get("workdir")} | (
                {} if _USUAL_SHELL.fullmatch(shell) else {"shell": shell}
            )
    return {}


def _arguments(transcript: Path, call_id: str) -> Json | None:
    with suppress(OSError, ValueError, KeyError, TypeError), transcript.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - TAIL_BYTES, 0))
        for line in reversed(file.read().splitlines()):
            item = json.loads(line)["payload"] if call_id.encode() in line else {}
            if item.get("type") == "function_call" and item.get("call_id") == call_id:
                return dict(json.loads(item["arguments"]))
    return None
