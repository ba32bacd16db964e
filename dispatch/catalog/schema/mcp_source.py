"""Where a tool that came from `mcp_servers` is run. `apply` works this out; nobody writes it."""

from typing import Literal

from dispatch.catalog.schema.preview import PreviewConfig
from dispatch.values.units import Section


class McpInspect(PreviewConfig):
    tool: str
    """The read tool, by the server's name for it. Its result, as JSON or text, is `resource`."""
    args: str | None = None
    """An expression for its arguments. By default, those of the call's arguments that it takes."""
    missing: Literal["deny", "allow"] = "deny"
    """With `allow`, a read that finds nothing makes `resource` null, and the call may create it. If it
    appears before the write, the call comes back."""
    missing_when: str | None = None
    """An expression over the read's error, as `result`, that is true when it means "nothing there"."""
    text: bool = False
    """`resource` is the result's text exactly, even if it is JSON. Use it for files."""
    edits: str | None = None
    """With `text`, in place of `after`: an expression for a list of `{oldText, newText}`. Each replaces its
    first match, and line ends become LF."""


class McpSource(Section):
    server: str
    name: str
    pin: str  # the hash of the definition that was reviewed
    inspect: McpInspect | None = None
