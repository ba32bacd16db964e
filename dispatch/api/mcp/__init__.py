"""The gateway as an MCP server. Importing this imports the SDK, which takes a second."""

from dispatch.api.mcp.endpoint import application

__all__ = ["application"]
