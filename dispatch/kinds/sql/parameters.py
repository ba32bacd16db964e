"""A fixed statement's `%(name)s` placeholders. Their values are sent apart from its text."""

import json
import re
from decimal import Decimal
from typing import Any

from psycopg.types.numeric import Int4

PRINCIPAL = "principal.id"
_PLACEHOLDER = re.compile(r"%%|%\(([^()]+)\)s")


def numbered(template: str) -> tuple[str, list[str]]:
    """The statement with $1, $2 and so on, and the name that each stands for."""
    names = list(dict.fromkeys(filter(None, _PLACEHOLDER.findall(template))))
    return _PLACEHOLDER.sub(
        lambda found: f"${names.index(found[1]) + 1}" if found[1] else "%", template
    ), names


def values_of(names: list[str], variables: dict[str, Any]) -> list[Any]:
    return [
        variables["principal"]["id"] if name == PRINCIPAL else _typed(variables["args"].get(name))
        for name in names
    ]


def _typed(value: Any) -> Any:
    """As a literal would be typed. The server takes text for whatever type the statement needs."""
    if type(value) is int and abs(value) < 2**31:
        return Int4(value)
    if isinstance(value, float):
        return Decimal(repr(value))
    if isinstance(value, list) and not any(isinstance(item, dict | list) for item in value):
        return [item if item is None or isinstance(item, str) else json.dumps(item) for item in value]
    return json.dumps(value) if isinstance(value, dict | list) else value
