"""MCP's tool list. It has no messages: its calls come one at a time."""

import re
from typing import Any, NoReturn

from dispatch.api.formats.base import Format, Json, Malformed
from dispatch.api.formats.definitions import listed_schema
from dispatch.catalog.in_force import Tool
from dispatch.values.names import portable_name

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")


class Mcp(Format):
    def tools(self, tools: list[Tool], *, strict: bool = False, native_waiting: bool = False) -> list[Json]:
        # No outputSchema: a client would hold a redacted or cut result against it, and fail.
        return [
            {
                "name": tool.name if _NAME.fullmatch(tool.name) else portable_name(tool.name),
                "description": tool.kind.description(),
                "inputSchema": listed_schema(tool),
                "annotations": {
                    "readOnlyHint": tool.config.effect == "read",
                    "destructiveHint": tool.config.effect == "write",
                    "idempotentHint": tool.config.effect == "read",
                },
            }
            for tool in tools
        ]

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise Malformed("the mcp format only lists tools; name a provider's format, or use POST /calls")

    calls = messages = updates = usage = _refuse
