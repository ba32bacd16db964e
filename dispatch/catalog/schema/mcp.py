"""One entry under `mcp_servers`."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from dispatch.catalog.schema.http import HeaderName, HeaderValue
from dispatch.catalog.schema.mcp_source import McpInspect
from dispatch.catalog.schema.sandbox import SandboxConfig, host_of
from dispatch.catalog.schema.tools import ToolConfig
from dispatch.values.units import Section
from sandbox.egress.hosts import HostPattern

ServerName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}$")]


def _url(text: str) -> str:
    HostPattern.parse(host_of(text))
    return text


class McpToolSettings(ToolConfig):
    """What the operator says of one tool. The server's own annotations decide nothing."""

    effect: Literal["read", "write"] = "write"
    """A tool is a high-impact write until you say `effect: read` or `high_impact: false`."""
    inspect: McpInspect | None = None
    """A read tool of the same server, for the preview."""


class McpServerConfig(Section):
    command: list[str] | None = Field(None, min_length=1)
    """A program that speaks MCP on stdin and stdout. Give this or `url`."""
    sandbox: SandboxConfig = SandboxConfig()
    """With `command`: its sandbox. By default a container, with none of this machine's programs or files."""
    url: Annotated[str, AfterValidator(_url)] | None = None
    """A Streamable HTTP server. Redirects are not followed."""
    credential: str | None = None
    """With `url`: the name of a credential. The caller's key is never passed on."""
    headers: dict[HeaderName, HeaderValue] = {}
    """With `url`: fixed headers."""

    stateless: bool = False
    """It remembers nothing between calls, so all principals may share one program or session."""
    pins: str | None = None
    """The file of reviewed definitions. By default, `NAME.tools.json`."""
    prefix: str = Field("", pattern=r"^([A-Za-z_][A-Za-z0-9_.-]{0,31})?$")
    """Goes before each tool's name. Rules, budgets and toolsets use the name with its prefix."""
    tools: dict[str, McpToolSettings] = {}
    """Your settings, by the server's name for each tool."""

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
