"""The gateway as an MCP client. `dispatch.api.mcp` is its other side, the server."""
