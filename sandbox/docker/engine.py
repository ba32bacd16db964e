"""The Docker engine that DOCKER_HOST, or else the current context, names."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import docker
from docker.errors import DockerException
from urllib3.exceptions import HTTPError

from sandbox.errors import Missing, Unavailable

FRESH_SECONDS = 30
SLOW_SECONDS = 900  # for loading, pulling and committing images
VARIABLES = {
    "DOCKER_HOST": (
        "The engine: `unix://`, or `tcp://` with Docker's TLS variables. By default it is that of the "
        "current Docker context, or else a rootless one in `XDG_RUNTIME_DIR`. For `ssh://`, forward the "
        "socket with `ssh -L`. For Podman, name the socket of `podman system service`."
    ),
}


@contextmanager
def engine_errors() -> Iterator[None]:
    try:
        yield
    except (DockerException, OSError, HTTPError) as error:  # the errors of `requests` are OSErrors
        raise Unavailable(
            f"The Docker engine failed: {getattr(error, 'explanation', None) or error}"
        ) from error


class Engine:
    """Made only once the engine has answered."""

    def __init__(self, timeout: float) -> None:
        # The SDK's type stubs cover too little of its low-level client to be of use.
        self.api: Any = _client(timeout)
        self.slow: Any = _client(SLOW_SECONDS, self.api.api_version)
        self._info: dict[str, Any] = {}
        self._asked = 0.0

    def info(self, *, fresh: bool = False) -> dict[str, Any]:
        if fresh or not self._info or time.monotonic() - self._asked > FRESH_SECONDS:
            with engine_errors():
                self._info = self.api.info()
            self._asked = time.monotonic()
        return self._info

    @property
    def is_podman(self) -> bool:
        return "BuildahVersion" in self.info()

    @property
    def machine(self) -> str:
        """As `uname` says it. Podman gives Go's name."""
        named: str = self.info()["Architecture"]
        return {"amd64": "x86_64", "arm64": "aarch64"}.get(named, named)


def _client(timeout: float, version: str = "auto") -> docker.APIClient:
    environment = dict(os.environ)
    rootless = Path(os.environ.get("XDG_RUNTIME_DIR", "/run"), "docker.sock")
    if not environment.get("DOCKER_HOST") and not Path("/var/run/docker.sock").exists() and rootless.exists():
        environment["DOCKER_HOST"] = f"unix://{rootless}"
    return docker.from_env(
        version=version, timeout=round(timeout), max_pool_size=32, environment=environment
    ).api


def connect(timeout: float = 20) -> Engine:
    return _connect(os.environ.get("DOCKER_HOST", ""), timeout)


@lru_cache(maxsize=8)
def _connect(host: str, timeout: float) -> Engine:
    if host.startswith("ssh://"):
        raise Missing("DOCKER_HOST cannot be ssh://. Forward the engine's socket with ssh -L, and name that.")
    try:
        return Engine(timeout)
    except (DockerException, OSError, HTTPError) as error:
        denied = "Permission denied" in str(error)
        advice = "Add this user to the docker group" if denied else "Start Docker, or set DOCKER_HOST"
        raise Unavailable(f"No Docker engine answers at {host or 'the default socket'}. {advice}.") from error
