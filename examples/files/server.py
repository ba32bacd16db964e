"""An ordinary MCP server for the files of one folder. Its tools take what the reference server's do.

python server.py FOLDER
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import WithJsonSchema

FOLDER = Path(sys.argv[1]).resolve()
TEXTS = {"oldText": {"type": "string"}, "newText": {"type": "string"}}
Edit = Annotated[
    dict[str, str], WithJsonSchema({"type": "object", "properties": TEXTS, "required": list(TEXTS)})
]

server = MCPServer("files", log_level="WARNING")


@contextmanager
def file_at(path: str) -> Iterator[Path]:
    file = (FOLDER / path).resolve()
    if not file.is_relative_to(FOLDER):
        raise ToolError(f"Access denied: {path}")
    try:
        yield file
    except (OSError, UnicodeError) as error:
        raise ToolError(str(error)) from error


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def read_text_file(path: str) -> str:
    """Read a file."""
    with file_at(path) as file:
        return file.read_bytes().decode()


@server.tool()
def write_file(path: str, content: str) -> str:
    """Create a file, or overwrite it."""
    with file_at(path) as file:
        file.write_bytes(content.encode())
    return f"Wrote {path}"


@server.tool()
def edit_file(path: str, edits: list[Edit]) -> str:
    """Replace the first match of each oldText with its newText."""
    with file_at(path) as file:
        text = file.read_text(encoding="utf-8")
        for edit in edits:
            if edit["oldText"] not in text:
                raise ToolError(f"No match for: {edit['oldText']}")
            text = text.replace(edit["oldText"], edit["newText"], 1)
        file.write_bytes(text.encode())
    return f"Edited {path}"


server.run("stdio")
