"""The `sandbox` section of a tool."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dispatch.config.units import Bytes, Seconds, Section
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


class MountConfig(Section):
    source: AbsolutePath
    target: AbsolutePath
    writable: bool = False


class SandboxConfig(Section):
    isolation: Literal["none", "process", "container", "gvisor", "microvm"] = "container"
    image: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$")
    requirements: list[Annotated[str, AfterValidator(_requirement)]] = []
    lifetime: Literal["call", "run"] = "call"
    idle: Seconds = 600

    memory: Bytes = 128 * MB
    pids: int = Field(64, ge=8, le=32768)
    cpus: float = Field(1, ge=0.05, le=1024)
    cpu_time: Seconds | None = None
    disk: Bytes | None = None  # half of `memory`, which it counts toward
    output: Bytes = 8 * MB
    transfer: Bytes = 64 * MB

    egress: list[Host] = []
    credentials: list[str] | None = None  # by default, those for hosts that `egress` names
    tunnels: list[Host] = []
    env: dict[VariableName, VariableValue | SecretReference] = {}
    mounts: list[MountConfig] = []
    inspect_egress: Literal["read", "any"] = "read"

    @model_validator(mode="after")
    def _limits_are_usable(self) -> Self:
        if self.memory < 32 * MB:
            raise ValueError("memory must be at least 32MB")
        if self.disk and not MB <= self.disk <= self.memory - 16 * MB:
            raise ValueError("disk is held in memory, so it must be from 1MB to 16MB less than memory")
        if not 1024 <= self.output <= 256 * MB:
            raise ValueError("output must be from 1KB to 256MB")
        return self
