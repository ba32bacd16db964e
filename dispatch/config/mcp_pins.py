"""Pins: an MCP server's definitions as they were reviewed."""

import hashlib
import json
from difflib import unified_diff
from pathlib import Path
from typing import Any

from dispatch.config.problems import BadFile
from dispatch.config.reading import Document

Definition = dict[str, Any]
Pins = dict[str, Definition]  # by the server's name for each tool

# What a pin binds. Annotations are kept only as suggestions, and never reach a model or a rule.
BOUND = ("description", "inputSchema", "outputSchema")
KEPT = ("name", "title", *BOUND, "annotations")


def definition_of(listed: dict[str, Any]) -> Definition:
    return {key: listed[key] for key in KEPT if listed.get(key) is not None}


def is_definition(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and isinstance(value.get("name"), str)
        and isinstance(value.get("description", ""), str)
        and isinstance(value.get("inputSchema"), dict)
    )


def pin_of(definition: Definition) -> str:
    bound = [definition.get(key) for key in BOUND]
    return hashlib.sha256(json.dumps(bound, sort_keys=True).encode()).hexdigest()


def suggested_effect(definition: Definition) -> str:
    """What the server says of its tool: read, write, or nothing."""
    hints = definition.get("annotations")
    hint = hints.get("readOnlyHint") if isinstance(hints, dict) else None
    return "read" if hint is True else "write" if hint is False else ""


def difference(pinned: Definition, offered: Definition) -> str:
    return "\n".join(unified_diff(_lines(pinned), _lines(offered), "pinned", "offered", n=2, lineterm=""))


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


def _lines(definition: Definition) -> list[str]:
    lines = []
    for key in BOUND:
        if (value := definition.get(key)) is not None:
            text = value if isinstance(value, str) else json.dumps(value, indent=2, sort_keys=True)
            lines += [f"{key}:", *(f"  {line}" for line in text.split("\n"))]
    return lines
