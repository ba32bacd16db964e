"""Where one schema holds others."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

_HOLD_SCHEMAS = {
    *("additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if", "items", "not"),
    *("oneOf", "prefixItems", "propertyNames", "then", "unevaluatedItems", "unevaluatedProperties"),
}
_HOLD_NAMED_SCHEMAS = {
    *("$defs", "definitions", "dependencies", "dependentSchemas", "patternProperties", "properties")
}
# These describe the same value as the schema that holds them, and not a part of it.
IN_PLACE = {"allOf", "anyOf", "oneOf", "if", "then", "else", "not", "dependencies", "dependentSchemas"}


def map_subschemas(schema: dict[str, Any], change: Callable[[dict[str, Any]], Any]) -> dict[str, Any]:
    """A copy with each directly held schema changed. Data, such as an `enum`, is left alone."""

    def changed(held: Any) -> Any:
        if isinstance(held, list):
            return [changed(item) for item in held]
        return change(held) if isinstance(held, dict) else held

    copy = dict(schema)
    for keyword, held in schema.items():
        if keyword in _HOLD_SCHEMAS:
            copy[keyword] = changed(held)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(held, dict):
            copy[keyword] = {name: changed(item) for name, item in held.items()}
    return copy


def subschemas(schema: dict[str, Any]) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = []
    map_subschemas(schema, found.append)
    return found


def placed_subschemas(schema: dict[str, Any]) -> Iterator[tuple[tuple[str | int, ...], dict[str, Any]]]:
    """Each directly held schema, after the keys that lead to it."""
    for keyword, held in schema.items():
        entries: Iterable[tuple[str | int, Any]] = ()
        if keyword in _HOLD_SCHEMAS and isinstance(held, dict):
            yield (keyword,), held
        elif keyword in _HOLD_SCHEMAS and isinstance(held, list):
            entries = enumerate(held)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(held, dict):
            entries = held.items()
        yield from (((keyword, step), inner) for step, inner in entries if isinstance(inner, dict))
