"""MCP's tool list. It has no messages: its calls come one at a time."""

from typing import Any, NoReturn

from dispatch.catalog import Tool
from dispatch.formats.base import Format, Json, Malformed
from dispatch.formats.export import exported


class Mcp(Format):
    def tools(self, tools: list[Tool], *, strict: bool = False, native_waiting: bool = False) -> list[Json]:
        # No outputSchema: a client would hold a redacted or cut result against it, and fail.
        return [
            {
                "name": tool.name,
                "description": tool.kind.description(),
                "inputSchema": exported(tool.input),
                "annotations": {
                    "readOnlyHint": tool.config.effect == "read",
                    "destructiveHint": tool.config.effect == "write",
                },
            }
            for tool in tools
        ]

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Malformed("the mcp format only lists tools; name a provider's format, or use POST /calls")

    calls = messages = updates = usage = _refuse
