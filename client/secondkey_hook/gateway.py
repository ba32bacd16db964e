"""Requests to the gateway. `secondkey_client` would do, but takes longer to import than a call may."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from secondkey_hook.errors import HookError
from secondkey_hook.hosts import Json
from secondkey_hook.wire import Connection

DEFAULT_URL = "http://127.0.0.1:8000"
PAUSES = (0.1, 0.4, 1.0)


class Access(NamedTuple):
    url: str
    key: str
    on_behalf_of: str = ""


class Refused(HookError):
    def __init__(self, status: int, detail: str) -> None:
        super().__init__(f"Secondkey answered {status}: {detail.rstrip('.')}")
        self.status = status


def access_file(agent: str) -> Path:
    return Path(
        os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "secondkey-hook", f"{agent}.json"
    )


def find_access(agent: str) -> Access:
    """All from one place, so that a saved key is never sent to an address from the environment."""
    if key := os.environ.get("SECONDKEY_KEY", "").strip():
        url = os.environ.get("SECONDKEY_URL", "").strip() or DEFAULT_URL
        return Access(url, key, os.environ.get("SECONDKEY_ON_BEHALF_OF", ""))
    try:
        return Access(**json.loads(access_file(agent).read_bytes()))
    except FileNotFoundError:
        raise HookError("SECONDKEY_KEY is not set, and `secondkey-hook install` has saved no key") from None


class Gateway:
    def __init__(self, access: Access, expect: Callable[[float, str], None], patience: float) -> None:
        """`expect` is told how long each request may wait, and what to say if it outlasts that."""
        self.access, self._expect, self._patience = access, expect, patience
        self._connection = Connection(access.url)

    def send(
        self, method: str, path: str, body: Json | None = None, *, wait: float = 0, once: bool = False
    ) -> Json:
        """With `once`, a repeat after a lost answer is known for the same request."""
        unreachable = f"Secondkey cannot be reached at {self.access.url}"
        self._expect(wait if method == "GET" else 0, unreachable)
        headers = {"Authorization": f"Bearer {self.access.key}", "Content-Type": "application/json"}
        headers |= {"Idempotency-Key": os.urandom(16).hex()} if once else {}
        target = f"/api/v1{path}" + (f"?wait={wait:.3f}" if wait else "")
        data = b"" if body is None else json.dumps(body, ensure_ascii=False).encode(errors="replace")
        failure = HookError(unreachable)
        for pause in (*PAUSES, 0):
            try:
                return self._read(
                    *self._connection.request(method, target, headers, data, wait + self._patience)
                )
            except Refused as refused:
                if refused.status not in (429, 502, 503, 504):
                    raise
                failure = refused
            except (OSError, ValueError) as error:
                failure = HookError(f"{unreachable} ({getattr(error, 'strerror', '') or 'no whole answer'})")
            self._connection.close()
            time.sleep(pause)
        raise failure

    def _read(self, status: int, content: bytes) -> Json:
        try:
            answer = json.loads(content)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise Refused(status, f"what is at {self.access.url} does not speak its API")
        if status not in (200, 202):
            raise Refused(status, str(answer.get("detail") or "with no reason"))
        return answer
