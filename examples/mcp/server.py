"""An ordinary MCP server that knows nothing of Secondkey. It keeps one notice.

python server.py [PORT]
"""

import sys

from mcp.server.mcpserver import MCPServer

server = MCPServer("noticeboard", log_level="WARNING")
board = {"notice": "Open from nine to five."}


@server.tool()
def read_notice() -> str:
    """Read the notice on the board."""
    return board["notice"]


@server.tool()
def replace_notice(text: str) -> str:
    """Replace the notice on the board."""
    board["notice"] = text
    return f"The board now says: {text}"


server.run("streamable-http", port=int(sys.argv[1]) if sys.argv[1:] else 8200)
