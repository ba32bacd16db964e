"""The money in a call's arguments, which its tool's schema marks with `x-money`."""

from functools import lru_cache
from typing import Any

from dispatch.catalog.in_force import Tool
from dispatch.values.money import Money
from dispatch.values.paths import Path, leaves


def amounts_in(tool: Tool, arguments: dict[str, Any]) -> dict[Path, Money]:
    if not tool.input.money_marks:
        return {}
    whole = ((path, value) for path, value in leaves(arguments) if type(value) is int)
    return {path: Money(value, code) for path, value in whole if (code := currency_at(tool, path))}


@lru_cache(maxsize=4096)
def currency_at(tool: Tool, path: Path) -> str | None:
    return tool.input.currency_at(path)


def amount_of(tool: Tool, arguments: dict[str, Any]) -> Money | None:
    """The call's amount: the first marked argument in the schema's order, summed over a list's items."""
    found = amounts_in(tool, arguments)
    if not found:
        return None
    order = {name: place for place, name in enumerate(tool.input.names)}
    first = min(found, key=lambda path: (len(path), order.get(str(path[0]), len(order))))
    alike = (each for path, each in found.items() if field_of(path) == field_of(first))
    return Money(sum(each.minor_units for each in alike), found[first].currency)


def field_of(path: Path) -> Path:
    return tuple(step for step in path if isinstance(step, str))
