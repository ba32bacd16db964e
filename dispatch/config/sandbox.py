"""The `sandbox` section of a tool."""

from typing import Literal

from dispatch.config.units import Bytes, Section


class SandboxConfig(Section):
    isolation: Literal["none", "process", "container", "gvisor", "microvm"] = "container"
    memory: Bytes = 128 * 1024**2
    pids: int = 64
    egress: list[str] = []
    lifetime: Literal["call", "run"] = "call"
