"""Hiding values from the model, the audit log and notifications."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from dispatch.values.detection import (
    CARD,
    holds_card_number,
    is_identifier,
    mask_detected,
    names_a_secret,
    without_last_word,
)
from dispatch.values.documents import Documents
from dispatch.values.paths import Path, leaves
from dispatch.values.tables import FIELD, Tables
from sandbox.scrubbing import SECRET, Scrubber

_MARKER = re.compile("|".join(map(re.escape, (FIELD, SECRET, CARD))), re.IGNORECASE)
_JSON_PIECE = re.compile(r'"(?:[^"\\]++|\\.?)*+"?|[\[\]{},]', re.DOTALL)
_REST_OF_STRING = re.compile(r'(?:[^"\\]++|\\.?)*+', re.DOTALL)

Keys = tuple[str, ...]


class Redactor:
    """Hides named fields, known secrets and, if it is to detect them, what looks like a key or a card.

    A field is a name, or a path such as `customer.card` or `accounts.*.iban`. It matches at any depth
    unless it starts with `$.` or `/`, in either case of letters. Arrays need no step of their own.
    """

    def __init__(
        self, fields: Iterable[str] = (), *, detect: bool = True, secrets: Iterable[str] = ()
    ) -> None:
        self._fields = [reading for field in fields for reading in _readings(field)]
        self._detect = detect
        self._all_secrets = self._scrubber = Scrubber(secrets)
        names = {next((key for key in reversed(keys) if key != "*"), "") for keys in self._fields} - {""}
        spelled = "|".join(re.escape(s) for name in names for s in (name, json.dumps(name)[1:-1]))
        self._field_in_text = re.compile(rf'"(?:{spelled})(\\*+)"\s*+:\s*+', re.IGNORECASE) if names else None
        self._names = names
        self._documents = Documents(names) if names else None

    def value(self, value: Any) -> Any:
        if self._all_secrets.spellings:
            self._scrubber = self._all_secrets.for_text("\0".join(_texts(value)))
        return self._value(Tables(self._names).redact(value) if self._names else value, ("$",), "")

    def text(self, text: str) -> str:
        """For a message. A tool's output may be a document with fields of its own, so it goes to `value`."""
        self._scrubber = self._all_secrets.for_text(text)
        return self._text(text)

    def beginning(self, text: str) -> str:
        """For text that was cut off: it may end in half a secret, which nothing would recognise."""
        text = self._all_secrets.without_half(text)
        return str(self.value(without_last_word(text) if self._detect else text))

    def scrub_bytes(self, data: bytes) -> bytes:
        """For a file that is not UTF-8: without the known secrets, and otherwise byte for byte."""
        return self._all_secrets.scrub_bytes(data)

    def hidden_in(self, value: Any) -> list[str]:
        """The values that the fields hide, as text, for scrubbing from wherever they may be echoed."""
        if not self._fields:
            return []
        hidden: list[Any] = []

        def keep(cell: Any) -> str:
            hidden.extend(leaf for _, leaf in leaves(cell) if leaf != FIELD)
            return FIELD

        Tables(self._names, keep).redact(value)
        for path, leaf in leaves(value):
            keys = ("$", *(step.lower() for step in path if isinstance(step, str)))
            if any(self._hides(keys[:end]) for end in range(2, len(keys) + 1)):
                hidden.append(leaf)
        return list(dict.fromkeys(str(leaf) for leaf in hidden if not isinstance(leaf, bool | None)))

    def _text(self, text: str, *, detect: bool = True) -> str:
        text = self._scrubber.scrub(text)
        if self._field_in_text:
            text = "".join(_without_fields(text, self._field_in_text))
        return mask_detected(text) if self._detect and detect else text

    def _value(self, value: Any, keys: Keys, name: str) -> Any:
        if self._detect and type(value) in (str, int) and holds_card_number(name, str(value)):
            return CARD
        if isinstance(value, str):
            text = self._text(value, detect=not is_identifier(name, value))
            return self._documents.redact(text) if self._documents else text
        if isinstance(value, list):
            return [self._value(child, keys, name) for child in value]
        if isinstance(value, dict):
            return self._object(value, keys)
        return SECRET if type(value) in (int, float) and str(value) in self._scrubber.spellings else value

    def _object(self, value: dict[str, Any], keys: Keys) -> dict[str, Any]:
        redacted: dict[str, Any] = {}
        for key, child in value.items():
            inner = (*keys, key.lower()) if self._fields else keys
            shown = self._text(key)
            if shown != key and (shown in redacted or shown in value):
                shown = f"{shown} {len(redacted)}"  # two hidden keys are still two entries
            if self._fields and self._hides(inner):
                redacted[shown] = FIELD
            elif self._detect and child and isinstance(child, str) and names_a_secret(key, child):
                redacted[shown] = SECRET
            else:
                redacted[shown] = self._value(child, inner, key)
        return redacted

    def _hides(self, keys: Keys) -> bool:
        return _is_named(self._fields, keys)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        yield from value if isinstance(value, dict) else ()
        for child in value.values() if isinstance(value, dict) else value:
            yield from _texts(child)
    else:
        yield str(value)


def has_marker(value: Any) -> bool:
    """Whether a model is sending back something that was hidden from it."""
    return _MARKER.search(json.dumps(value)) is not None


def _readings(field: str) -> set[Keys]:
    """Each way to read it, since a dot may be part of a name and a `*` may stand for an array's items."""
    field = field.lower()
    dotted = "$" + field.replace("/", ".") if field.startswith("/") else re.sub(r"\[[0-9*]*\]", "", field)
    steps = tuple(step for step in dotted.replace("$..", "").split(".") if step)
    named = tuple(step for step in steps if step != "*" and not step.isdigit())
    return {reading for reading in ((field,), steps, named) if reading and reading != ("$",)}


def _without_fields(text: str, field: re.Pattern[str]) -> Iterator[str]:
    """JSON inside text, which may be cut short. With no path to go by, a field's last name is enough."""
    position = 0
    while found := field.search(text, position):
        yield text[position : found.end()]
        if found[1]:  # JSON inside a string inside JSON: hide the rest of that string
            rest = _REST_OF_STRING.match(text, found.end())
            yield FIELD
            position = rest.end() if rest else len(text)
        else:
            yield f'"{FIELD}"'
            position = _end_of_value(text, found.end())
    yield text[position:]


def _end_of_value(text: str, start: int) -> int:
    depth = 0
    for piece in _JSON_PIECE.finditer(text, start):
        if depth == 0 and piece[0] in ",]}":
            return piece.start()
        depth += (piece[0] in "[{") - (piece[0] in "]}")
        if depth == 0:
            return piece.end()
    return len(text)


def values_under(fields: Iterable[str], value: Any) -> Iterator[tuple[Path, Any]]:
    """The outermost values that these fields name, as they would be named for hiding, with their paths."""
    readings = [reading for field in fields for reading in _readings(field)]

    def within(value: Any, path: Path, keys: Keys) -> Iterator[tuple[Path, Any]]:
        if isinstance(value, list):
            for index, child in enumerate(value):
                yield from within(child, (*path, index), keys)
        for key, child in value.items() if isinstance(value, dict) else ():
            if _is_named(readings, inner := (*keys, key.lower())):
                yield (*path, key), child
            else:
                yield from within(child, (*path, key), inner)

    return within(value, (), ("$",))


def _is_named(fields: Iterable[Keys], keys: Keys) -> bool:
    return any(
        len(field) <= len(keys)
        and all(step in ("*", key) for step, key in zip(reversed(field), reversed(keys), strict=False))
        for field in fields
    )
