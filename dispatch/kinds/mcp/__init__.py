"""The gateway as an MCP client. `dispatch.mcp` is its other side, the server."""
