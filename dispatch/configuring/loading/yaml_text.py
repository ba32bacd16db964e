"""YAML 1.2 as plain JSON values, with the line of each. Keys and dates stay text."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import yaml
from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode

from dispatch.configuring.loading.lines import Outline

MAX_VALUES = 2_000_000  # after aliases are expanded
MAX_DEPTH = 100
UNSTORABLE = re.compile("[\0\ud800-\udfff]")
_TAG = "tag:yaml.org,2002:"
_QUOTE_IT = "put '...' around a value that starts with !"
_NULLS = ("", "~", "null", "Null", "NULL")
_MAY_NOT_BE_TEXT = re.compile(r"[-+.0-9~]|(true|false|null|)$", re.IGNORECASE)
_THOUSANDS = re.compile(r"(?<=[0-9],)[0-9]{3}(\.[0-9]+)?\b")

Event = Any  # the two parsers' classes have the same names and fields


class Faults(Exception):
    """Its arguments are pairs of a line and a message."""


class _Part(NamedTuple):
    value: Any
    outline: Outline
    size: int = 1
    height: int = 0


def read_yaml(text: str, *, is_configuration: bool) -> tuple[Any, Outline]:
    # libyaml is ten times as fast. It refuses a little of YAML 1.2, and its messages say less.
    with suppress(yaml.YAMLError):
        return _Reader(text, yaml.parse(text, yaml.CSafeLoader), is_configuration).document()
    try:
        return _Reader(text, YAML(typ="safe", pure=True).parse(text), is_configuration).document()
    except MarkedYAMLError as error:
        raise Faults(_syntax_fault(error, text)) from None
    except YAMLError as error:
        line = text.count("\n", 0, getattr(error, "position", 0)) + 1
        raise Faults((line, str(error).splitlines()[0])) from None
    except (AssertionError, ValueError):
        raise Faults((1, "is not YAML 1.2")) from None


def is_text_unquoted(text: str) -> bool:
    return not _MAY_NOT_BE_TEXT.match(text) or _tag_of(text, None) in ("str", "timestamp")


class _Reader:
    def __init__(self, text: str, events: Iterator[Event], is_configuration: bool) -> None:
        self._text, self._events, self._is_configuration = text, events, is_configuration
        self._anchors: dict[str, _Part] = {}
        self._faults: dict[tuple[int, str], None] = {}
        self._version: tuple[int, int] | None = None

    def document(self) -> tuple[Any, Outline]:
        top = None
        for event in self._events:
            if type(event).__name__ == "DocumentStartEvent":
                if top:
                    raise self._fault(event, "expected a single document, but found another")
                self._version = event.version and tuple(event.version)
                top = self._part(next(self._events), 0)
        if self._faults:
            raise Faults(*self._faults)
        return (top.value, top.outline) if top else (None, {})

    def _fault(self, event: Event, message: str) -> Faults:
        fault = (event.start_mark.line + 1, message)
        self._faults[fault] = None
        return Faults(fault)

    def _part(self, event: Event, depth: int) -> _Part:
        kind = type(event).__name__
        if kind == "ScalarEvent":
            part = _Part(self._scalar(event), {})
        elif kind == "AliasEvent":
            if event.anchor not in self._anchors:
                message = (
                    "contains itself, or is an undefined alias; put '...' around text that starts with *"
                )
                raise self._fault(event, f"*{event.anchor} {message}")
            part = self._anchors[event.anchor]
        elif depth > MAX_DEPTH:
            part = _Part(None, {})
        elif kind == "MappingStartEvent":
            part = self._mapping(event, depth + 1)
        else:
            part = self._sequence(event, depth + 1)
        if depth + part.height > MAX_DEPTH:
            raise self._fault(event, f"is nested more than {MAX_DEPTH} deep")
        if part.size > MAX_VALUES:
            raise self._fault(event, f"the file holds more than {MAX_VALUES:,} values")
        if event.anchor:
            self._anchors[event.anchor] = part
        return part

    def _tag(self, event: Event, *allowed: str) -> str:
        """Empty if it has none that can be used."""
        tag = str(event.tag or "").removeprefix(_TAG)
        if tag == "!" and self._is_configuration:
            self._fault(event, f"YAML takes a leading ! for a tag, and drops it; {_QUOTE_IT}")
        elif tag not in ("", "!", *allowed):
            self._fault(event, f"the tag {tag} is not supported; {_QUOTE_IT}")
        return tag if tag in allowed else ""

    def _scalar(self, event: Event) -> Any:
        tag = event.tag and self._tag(event, "str", "timestamp", "int", "float", "bool", "null")
        if not tag and not event.style and (self._version or _MAY_NOT_BE_TEXT.match(event.value)):
            tag = _tag_of(event.value, self._version)
        if tag not in ("int", "float", "bool", "null"):
            return self._string(event)
        if tag == "null" and event.value not in _NULLS:
            self._fault(event, "the tag null would drop this value")
        with suppress(ValueError, KeyError, IndexError):
            value = _value_of(event.value, tag, self._version)
            if not isinstance(value, float) or math.isfinite(value):
                return value
        self._fault(event, f"{event.value[:40]} is not a value that JSON can hold")
        return None

    def _string(self, event: Event) -> str:
        text: str = event.value
        if UNSTORABLE.search(text):
            with suppress(UnicodeError):  # JSON writes one astral character as two escapes
                text = text.encode("utf-16", "surrogatepass").decode("utf-16")
            if UNSTORABLE.search(text):
                self._fault(event, "text may not hold NUL or half of a surrogate pair")
        return text

    def _sequence(self, start: Event, depth: int) -> _Part:
        self._tag(start, "seq")
        items: list[Any] = []
        outline: Outline = {}
        size = height = 0
        while type(event := next(self._events)).__name__ != "SequenceEndEvent":
            if start.flow_style and self._text.startswith("0", event.start_mark.index):
                self._refuse_thousands(event)  # [1,000] would be two numbers
            part = self._part(event, depth)
            outline[str(len(items))] = event.start_mark.line + 1, part.outline
            items.append(part.value)
            size, height = size + part.size, max(height, part.height)
        return _Part(items, outline, size + 1, height + 1)

    def _mapping(self, start: Event, depth: int) -> _Part:
        self._tag(start, "map")
        inherited: dict[str, Any] = {}
        own: dict[str, Any] = {}
        outline: Outline = {}
        size = height = 0
        while type(key := next(self._events)).__name__ != "MappingEndEvent":
            is_scalar = type(key).__name__ == "ScalarEvent"
            name = self._part(key, depth).value if not is_scalar or key.tag or key.anchor else None
            name = self._string(key) if is_scalar else name
            part = self._part(next(self._events), depth)
            size, height = size + part.size, max(height, part.height)
            if not isinstance(name, str):
                self._fault(key, "a key must be text; put '...' around a value that starts with {")
                continue
            if start.flow_style and part.value is None and outline:
                self._refuse_cut_value(key, name)
            if name in outline:
                self._fault(key, f"the key {name} is repeated; it is first on line {outline[name][0]}")
            outline.setdefault(name, (key.start_mark.line + 1, part.outline))
            if name == "<<" and is_scalar and not key.style:
                inherited = self._merged(key, part.value)
            else:
                own[name] = part.value
        return _Part(inherited | own, outline, size + 1, height + 1)

    def _merged(self, key: Event, parents: Any) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for parent in parents if isinstance(parents, list) else [parents]:
            if isinstance(parent, dict):
                merged = parent | merged
            else:
                self._fault(key, "<< takes a mapping, or a list of them")
        return merged

    def _refuse_cut_value(self, key: Event, name: str) -> None:
        """Inside {...}, what follows a comma in a value becomes a key with no colon."""
        has_colon = self._text[key.end_mark.index : key.end_mark.index + 80].lstrip().startswith(":")
        if self._is_configuration and not has_colon and not self._refuse_thousands(key):
            advice = f"put '...' around text that holds one, or give {name[:40]} a value"
            self._fault(key, f"inside {{...}} a comma ends a value; {advice}")

    def _refuse_thousands(self, event: Event) -> bool:
        if found := self._is_configuration and _THOUSANDS.match(self._text, event.start_mark.index):
            self._fault(event, "a comma splits this number in two; write it with no separators, as in 50000")
        return bool(found)


@lru_cache(maxsize=4)
def _dialect(version: tuple[int, int] | None) -> YAML:
    dialect = YAML(typ="safe", pure=True)
    dialect.version = version
    return dialect


@lru_cache(maxsize=4096)
def _tag_of(text: str, version: tuple[int, int] | None) -> str:
    return str(_dialect(version).resolver.resolve(ScalarNode, text, (True, False))).removeprefix(_TAG)


@lru_cache(maxsize=4096)
def _value_of(text: str, tag: str, version: tuple[int, int] | None) -> Any:
    return getattr(_dialect(version).constructor, f"construct_yaml_{tag}")(ScalarNode(_TAG + tag, text))


def _syntax_fault(error: MarkedYAMLError, text: str) -> tuple[int, str]:
    line = (error.problem_mark or error.context_mark).line + 1
    cause = ", ".join(filter(None, (error.context, error.problem)))
    if error.context_mark and error.context_mark.line + 1 != line:
        cause += f" (it began on line {error.context_mark.line + 1})"
    if "\xa0" in "".join(text.split("\n")[max(line - 3, 0) : line]):
        cause += "; there is a no-break space on or just above this line, where YAML needs a plain one"
    elif "'\\t'" in cause:
        cause += "; indent with spaces, not tabs"
    elif "'`'" in cause and text.lstrip().startswith("```"):
        cause += "; remove the ``` lines around the text"
    elif re.search(r"scanning an alias|flow (mapping|sequence), expected .*, but got '[\[{]'", cause):
        cause += "; put '...' around a value that starts with * or holds brackets"
    elif re.search("mapping values are not allowed|expected <block end>, but found '<scalar>'", cause):
        cause += "; check the indentation, and put '...' around a value that holds a colon or quotes"
    return line, cause
