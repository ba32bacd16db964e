"""Names and labels for containers, and the removal of those that nobody holds."""

import os
import secrets
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from sandbox.box import MAX_AGE, MAX_LIFE
from sandbox.docker.engine import Engine, engine_errors
from sandbox.errors import Unavailable

INSTANCE, MACHINE, PROCESS, OWNER = (f"secondkey.{name}" for name in ("instance", "machine", "pid", "owner"))
STARTING_SECONDS = 120


def _machine() -> str:
    """Equal for processes that can see each other's ids."""
    with suppress(OSError):
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{boot}/{Path('/proc/self/ns/pid').stat().st_ino}"
    return socket.gethostname()


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass
    return True


class Reaper:
    def __init__(self, instance: str) -> None:
        self.labels = {
            INSTANCE: instance,
            MACHINE: _machine(),
            PROCESS: str(os.getpid()),
            OWNER: secrets.token_hex(8),
        }
        self.has_strays = False
        self._held: set[str] = set()
        self._lock = threading.Lock()

    def new_name(self) -> str:
        name = f"secondkey-{secrets.token_hex(8)}"
        with self._lock:
            self._held.add(name)
        return name

    def forget(self, name: str) -> None:
        with self._lock:
            self._held.discard(name)

    def abandon(self, name: str) -> None:
        """Leave it to the next sweep, which comes soon."""
        self.forget(name)
        self.has_strays = True

    def remove(self, engine: Engine, name: str) -> None:
        self.forget(name)
        # It may be removing itself already. If the engine is away, a later sweep finds it.
        with suppress(Unavailable), engine_errors():
            engine.api.remove_container(name, force=True, v=True)

    def sweep(self, engine: Engine) -> None:
        self.has_strays = False
        with engine_errors():
            containers = engine.api.containers(
                all=True, filters={"label": f"{INSTANCE}={self.labels[INSTANCE]}"}
            )
        for container in containers:
            if self._is_orphan(container):
                self.remove(engine, container["Id"])
            elif self._may_be_forgotten(container):
                with suppress(Unavailable), engine_errors():
                    engine.api.unpause(container["Id"])

    def _may_be_forgotten(self, container: dict[str, Any]) -> bool:
        """A paused one cannot see that its worker has died. Once woken it leaves, or else goes on waiting."""
        is_elsewhere = container["Labels"].get(MACHINE) != self.labels[MACHINE]
        age: float = time.time() - container["Created"]
        return is_elsewhere and container["State"] == "paused" and age > 2 * MAX_AGE

    def _is_orphan(self, container: dict[str, Any]) -> bool:
        labels = container["Labels"]
        if labels.get(OWNER) == self.labels[OWNER]:
            with self._lock:
                return not any(name.lstrip("/") in self._held for name in container["Names"])
        if labels.get(MACHINE) == self.labels[MACHINE] and not _is_running(int(labels[PROCESS])):
            return True
        age: float = time.time() - container["Created"]
        return age > (MAX_LIFE + MAX_AGE if container["State"] in ("running", "paused") else STARTING_SECONDS)
