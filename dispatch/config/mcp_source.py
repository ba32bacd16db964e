"""Where a tool that came from `mcp_servers` is run. `apply` works this out; nobody writes it."""

from dispatch.config.preview import PreviewConfig
from dispatch.config.units import Section


class McpInspect(PreviewConfig):
    tool: str  # a read tool of the same server, by the server's name for it
    args: str | None = None  # by default, those of the call's arguments that it takes


class McpSource(Section):
    server: str
    name: str
    pin: str  # the hash of the definition that was reviewed
    inspect: McpInspect | None = None
