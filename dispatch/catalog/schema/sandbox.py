"""The `sandbox` section of a tool."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from dispatch.values.units import Bytes, Seconds, Section
from sandbox.egress.hosts import HostPattern
from sandbox.profile import MB

# A name, extras and versions. No option, path or URL, which would let a catalog steer the installer.
_REQUIREMENT = re.compile(r"[A-Za-z0-9][\w.-]*(\[[\w.,\s-]+\])?(\s*[<>=!~]=?=?\s*[\w.*+!-]+\s*,?)*", re.ASCII)


def _host(text: str) -> str:
    HostPattern.parse(text)
    return text


def _requirement(text: str) -> str:
    if not _REQUIREMENT.fullmatch(text):
        raise ValueError('write a package and its versions, like "psycopg[binary]==3.2.3"')
    return text


def _absolute(text: str) -> str:
    path = PurePosixPath(text)
    if not text.startswith("/") or ".." in path.parts or len(path.parts) < 2 or "\0" in text:
        raise ValueError("write an absolute path below /, with no ..")
    return "/" + "/".join(path.parts[1:])


Host = Annotated[str, AfterValidator(_host)]
AbsolutePath = Annotated[str, AfterValidator(_absolute)]
VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
VariableValue = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class SecretReference(Section):
    secret: str
    """The name of a stored secret."""


class MountConfig(Section):
    source: AbsolutePath
    """A path on the engine's machine, which user 65534 must be able to use."""
    target: AbsolutePath
    """Where it appears."""
    writable: bool = False
    """A writable mount has no size limit, and is writable during `inspect` too."""


class SandboxConfig(Section):
    isolation: Literal["none", "process", "container", "gvisor", "microvm"] = "container"
    """The least that the tool accepts. If that is not set up, the next stronger one serves. The code
    interpreter's default is `gvisor`."""
    image: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$")
    """A Docker image. For a Python tool it needs `python3`, 3.9 or later, on its `PATH`."""
    requirements: list[Annotated[str, AfterValidator(_requirement)]] = []
    """Python packages, which `secondkey sandbox build` installs from wheels."""
    lifetime: Literal["call", "run"] = "call"
    """With `run`, a run keeps its sandbox, with its files and variables."""
    idle: Seconds = 600
    """With `lifetime: run`: how long it is kept unused."""

    memory: Bytes = 128 * MB
    """For all its processes; beyond it, `out_of_memory`. gVisor gets 32MB more for itself. On `process`, the
    total is checked 20 times a second."""
    pids: int = Field(64, ge=8, le=32768)
    """Beyond it, `too_many_processes`. Threads count, and so do the runner's two processes."""
    cpus: float = Field(1, ge=0.05, le=1024)
    """A share, so the tool is slowed and not stopped. It needs `container` or stronger."""
    cpu_time: Seconds | None = None
    """Processor time for each process, to about a second; beyond it, `cpu_limit`. Hostile code can lift this,
    but not `timeout`."""
    disk: Bytes | None = None
    """For `/tmp`, which holds the working folder, and for `/dev/shm`; beyond it, `disk_full`. By default half
    of `memory`, toward which they count in a container."""
    output: Bytes = 8 * MB
    """For the result, for what is printed, and for each `ctx.http` answer; beyond it, `output_too_large`."""
    transfer: Bytes = 64 * MB
    """For all bytes through tunnels; beyond it, `transfer_too_large`."""

    egress: list[Host] = []
    """The hosts that `ctx.http` may reach. The port defaults to 443, and may be `*`."""
    credentials: list[str] | None = None
    """The credentials to add to its requests. By default, those for hosts that `egress` names."""
    tunnels: list[Host] = []
    """Hosts that it may open raw connections to, for drivers and unmodified SDKs."""
    env: dict[VariableName, VariableValue | SecretReference] = {}
    """Variables. `{secret: NAME}` gives that secret to this tool alone: `docker inspect` does not show it,
    and it is scrubbed from results."""
    mounts: list[MountConfig] = []
    """Folders that it can see."""
    inspect_egress: Literal["read", "any"] = "read"
    """`any` allows every method, and tunnels, during `inspect`: that is, before anyone has approved."""

    @model_validator(mode="after")
    def _limits_are_usable(self) -> Self:
        if self.memory < 32 * MB:
            raise ValueError("memory must be at least 32MB")
        if self.disk and not MB <= self.disk <= self.memory - 16 * MB:
            raise ValueError("disk is held in memory, so it must be from 1MB to 16MB less than memory")
        if not 1024 <= self.output <= 256 * MB:
            raise ValueError("output must be from 1KB to 256MB")
        return self


def host_of(url: str) -> str:
    """The host and port, as the egress door names them."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "*" in parts.hostname:
        raise ValueError("write a whole address, like https://tools.example/mcp")
    if "@" in parts.netloc:
        raise ValueError("it may not hold a user name or password; use a credential")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"
