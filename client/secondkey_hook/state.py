"""What one event leaves for the next: a conversation's prompts, and the claims that await a result."""

import json
import os
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

KEPT_SECONDS = 7 * 24 * 3600


class State:
    def __init__(self, run: str) -> None:
        self._run = run
        self._folder = Path(
            os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "secondkey-hook"
        )

    def get(self, name: str, *, take: bool = False) -> Any:
        path = self._path(name)
        with suppress(OSError, ValueError):
            value = json.loads(path.read_bytes())
            if take:
                path.unlink()
            return value
        return None

    def put(self, name: str, value: Any) -> None:
        """Losing it loses a task or a result, which can only make policy stricter."""
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_whole(self._path(name), json.dumps(value))

    def forget_old(self) -> None:
        with suppress(OSError):
            for path in self._folder.iterdir():
                if path.stat().st_mtime < time.time() - KEPT_SECONDS:
                    path.unlink()

    def _path(self, name: str) -> Path:
        return self._folder / sha256(json.dumps([self._run, name]).encode()).hexdigest()


def write_whole(path: Path, text: str, mode: int = 0o600) -> None:
    """A reader gets the old file or the new one, and never a part."""
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(text.encode())
    draft.chmod(mode)
    draft.replace(path)
