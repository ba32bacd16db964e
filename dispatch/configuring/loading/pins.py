"""The file that holds an MCP server's pins."""

import json
from pathlib import Path

from dispatch.catalog.problems import BadFile
from dispatch.configuring.loading.reading import Document
from dispatch.kinds.mcp.pins import Pins, is_definition


def read_pins(path: Path) -> Pins:
    if not path.exists():
        raise BadFile(f"{path} does not exist yet; write it with: secondkey tools import mcp")
    value = Document(path).value
    tools = value.get("tools") if isinstance(value, dict) else None
    if not isinstance(tools, list) or not all(map(is_definition, tools)):
        raise BadFile(f"{path}: it must hold `tools`, a list in which each has a name and an inputSchema")
    pins = {tool["name"]: tool for tool in tools}
    if len(pins) < len(tools):
        raise BadFile(f"{path}: two of its tools have the same name")
    return pins


def write_pins(path: Path, pins: Pins) -> None:
    """In ASCII, so that whoever reviews the file sees an invisible character as its escape."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.new")
    draft.write_text(json.dumps({"tools": [pins[name] for name in sorted(pins)]}, indent=2) + "\n", "ascii")
    draft.replace(path)
