"""Pins: an MCP server's definitions as they were reviewed."""

import hashlib
import json
from difflib import unified_diff
from typing import Any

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


def _lines(definition: Definition) -> list[str]:
    lines = []
    for key in BOUND:
        if (value := definition.get(key)) is not None:
            text = value if isinstance(value, str) else json.dumps(value, indent=2, sort_keys=True)
            lines += [f"{key}:", *(f"  {line}" for line in text.split("\n"))]
    return lines
