"""One entry under `mcp_servers`."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from dispatch.config.http import HeaderName, HeaderValue
from dispatch.config.mcp_source import McpInspect
from dispatch.config.sandbox import SandboxConfig
from dispatch.config.tools import ToolConfig
from dispatch.config.units import Section
from sandbox.egress.hosts import HostPattern

ServerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]


def host_of(url: str) -> str:
    """The host and port, as the egress door names them."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or "*" in parts.hostname:
        raise ValueError("write a whole address, like https://tools.example/mcp")
    if "@" in parts.netloc:
        raise ValueError("it may not hold a user name or password; use a credential")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{host}:{parts.port or (443 if parts.scheme == 'https' else 80)}"


def _url(text: str) -> str:
    HostPattern.parse(host_of(text))
    return text


class McpToolSettings(ToolConfig):
    """What the operator says of one tool. The server's own annotations decide nothing."""

    effect: Literal["read", "write"] = "write"
    inspect: McpInspect | None = None


class McpServerConfig(Section):
    command: list[str] | None = Field(None, min_length=1)
    sandbox: SandboxConfig = SandboxConfig()
    url: Annotated[str, AfterValidator(_url)] | None = None
    credential: str | None = None
    headers: dict[HeaderName, HeaderValue] = {}

    pins: str | None = None
    prefix: str = Field("", pattern=r"^([A-Za-z_][A-Za-z0-9_.-]{0,31})?$")
    tools: dict[str, McpToolSettings] = {}

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if (self.command is None) == (self.url is None):
            raise ValueError("give either command, to run it in a sandbox, or url")
        misplaced = {"credential", "headers"} if self.command else {"sandbox"}
        for key in sorted(misplaced & self.model_fields_set):
            raise ValueError(f"{key} goes with {'url' if self.command else 'command'}")
        return self

    def pins_file(self, name: str) -> str:
        return self.pins or f"{name}.tools.json"
