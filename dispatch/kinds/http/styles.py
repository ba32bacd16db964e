"""Lists and maps as text, in OpenAPI's styles. An item that holds its list's separator is refused."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from dispatch.catalog.schema.http import Style
from dispatch.kinds.previews import Declined
from dispatch.values.paths import shorten

T = TypeVar("T")
Pair = tuple[str, str]

_IN_PAIRS = ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject", "json")
STYLES_OF = {
    "path": ("simple", "label", "matrix", "json"),
    "header": ("simple", "json"),
    "query": _IN_PAIRS,
    "cookie": ("form", "json"),
    "body": (*_IN_PAIRS, "file"),
}
_SEPARATORS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else as_json(value)


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def as_in_a_form(value: Any) -> Any:
    """A form cannot say null, [] or {}, so they change nothing."""
    if not isinstance(value, dict):
        return value
    kept = {key: as_in_a_form(each) for key, each in value.items()}
    return {key: each for key, each in kept.items() if each not in (None, [], {})}


def pairs_of(fields: Mapping[str, Any], styles: Mapping[str, Style], *, repeat_lists: bool) -> list[Pair]:
    """For a query, a form or cookies. What has no style nests in brackets."""
    return apart(
        {
            name: pairs(name, value, styles[name])
            if name in styles
            else _bracketed(name, value, repeat_lists)
            for name, value in sorted(fields.items())
        }
    )


def apart(by_field: Mapping[str, Iterable[tuple[str, T]]]) -> list[tuple[str, T]]:
    """All the fields' pairs. A map's keys may become names, and must not stand in for another field."""
    found, owners = [], {name: name for name in by_field}
    for name, its_pairs in by_field.items():
        for key, value in its_pairs:
            if owners.setdefault(key, name) != name:
                raise _invalid(f"A key inside {shorten(name)} has the name of another parameter.")
            found.append((key, value))
    return found


def pairs(name: str, value: Any, style: Style) -> Iterator[Pair]:
    if value is None:
        return
    if style.style == "json":
        yield name, as_json(value)
    elif style.style == "deepObject" or not isinstance(value, dict | list):
        yield from _bracketed(name, value, repeat_lists=False)
    elif style.explodes:
        entries = sorted(value.items()) if isinstance(value, dict) else [(name, item) for item in value]
        yield from ((key, as_text(item)) for key, item in entries if item is not None)
    else:
        separator = _SEPARATORS.get(style.style, ",")
        yield name, separator.join(_items(name, value, separator))


def expanded(name: str, value: Any, style: Style, escape: Callable[[str], str]) -> str:
    """For a path or a header, by RFC 6570."""
    if style.style == "json":
        return escape(as_json(value))
    lead, named = {"label": (".", ""), "matrix": (";", f"{name}=")}.get(style.style, ("", ""))
    if not isinstance(value, dict | list):
        return lead + named + escape(as_text(value))
    separator = (style.explodes and lead) or ","
    by_key = style.explodes and isinstance(value, dict)
    items = [*map(escape, _items(name, value, separator + "=" * by_key))] or [escape("")]
    if by_key and value:
        return lead + separator.join(
            f"{key}={item}" for key, item in zip(items[::2], items[1::2], strict=True)
        )
    if style.explodes:
        return lead + separator.join(named + item for item in items)
    return lead + named + separator.join(items)


def _items(name: str, value: dict[str, Any] | list[Any], separators: str) -> list[str]:
    """Escaping cannot help: servers decode before they split."""
    flat = [part for entry in sorted(value.items()) for part in entry] if isinstance(value, dict) else value
    items = [as_text(item) for item in flat]
    for separator in separators:
        if any(separator in item for item in items):
            raise _invalid(
                f"An item of {shorten(name)} may not hold {as_json(separator)}, which separates them."
            )
    return items


def _bracketed(name: str, value: Any, repeat_lists: bool) -> Iterator[Pair]:
    """As in metadata[order]=7 and items[0][price]=5."""
    if isinstance(value, dict):
        for key in sorted(value):
            if not key or "[" in key or "]" in key:
                raise _invalid("A key inside an object may not be empty or hold [ or ].")
            yield from _bracketed(f"{name}[{key}]", value[key], repeat_lists)
    elif isinstance(value, list):
        repeated = repeat_lists and not any(isinstance(item, dict | list) for item in value)
        for index, item in enumerate(value):
            yield from _bracketed(name if repeated else f"{name}[{index}]", item, repeat_lists)
    elif value is not None:
        yield name, as_text(value)


def _invalid(message: str) -> Declined:
    return Declined("model", "invalid_arguments", message)
