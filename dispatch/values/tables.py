"""Hiding fields whose name is not a key: it heads a column, or labels the value beside it."""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from typing import Any

FIELD = "[REDACTED:field]"
LONGEST_HEADING = 100

# What stands under one of these words is a field's name, a kind of thing, or a field's value.
LABELS = {"attribute", "column", "field", "key", "label", "name", "parameter", "property", "setting"}
KINDS = {"category", "channel", "kind", "medium", "method", "source", "type", "via"}
VALUES = {"v", "val", "value", "values"}
_CONTENTS = {"after", "answer", "before", "content", "data", "from", "new", "old", "text", "to"}

UNIT = re.compile(r" ?(?:\([^()\n]{0,40}\)|\[[^\[\]\n]{0,40}\])")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_WORD_AND_YEAR = re.compile(r"[^\W\d][ _-](?:19|20)\d\d\b")
_NUMBER_OR_ADDRESS = re.compile(r"\d\d|@")


def words_of(key: object) -> set[str]:
    return {word.lower() for word in _WORD.findall(key[:LONGEST_HEADING])} if isinstance(key, str) else set()


def looks_like_a_value(cell: object) -> bool:
    """`DE89` does, and the heading `total 2024` does not."""
    is_plain = isinstance(cell, str | int | float)
    return is_plain and _NUMBER_OR_ADDRESS.search(_WORD_AND_YEAR.sub("", str(cell))) is not None


class Tables:
    """`hide` is given each hidden value, and returns what stands in its place."""

    def __init__(self, names: Collection[str], hide: Callable[[Any], str] = lambda _: FIELD) -> None:
        self._names = names
        self._hide = hide

    def redact(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self.redact(child) for key, child in self._object(value).items()}
        if isinstance(value, list):
            return [self.redact(child) for child in (self.rows(value) if _is_table(value) else value)]
        return value

    def is_name(self, cell: object) -> bool:
        """`IBAN`, `payer.iban` or `iban (EUR)`."""
        return re.split(r"[./]", _bare(cell))[-1] in self._names

    def columns(self, header: list[Any]) -> set[int]:
        return {at for at, cell in enumerate(header) if self._heads(cell)}

    def rows(self, rows: list[list[Any]]) -> list[list[Any]]:
        """The first row is taken for the header. Below it, a name may be a label, a heading or a value."""
        header, plain = rows[0], _columns_of_values(rows[0])
        hidden: set[int] = set()
        doubtful: set[int] = set()
        redacted = []
        for number, row in enumerate(rows):
            names = [at for at, cell in enumerate(row) if at not in hidden and self.is_name(cell)]
            if number == 0:
                is_labelled = names[:1] == [0] and any(map(looks_like_a_value, row[1:2]))
                label = 0 if is_labelled else len(row)
            else:
                label = next((at for at in names if at not in plain), len(row))
            redacted.append(
                [
                    self._hide(cell)
                    if at in hidden or at > label or (at in doubtful and looks_like_a_value(cell))
                    else cell
                    for at, cell in enumerate(row)
                ]
            )
            if number == 0 or not any(rows[number - 1]) or len(row) > len(header) or not any(header[-1:]):
                hidden |= self.columns(row)  # the header, or one that follows a title or a gap
            doubtful.update(names)
        return redacted

    def _heads(self, cell: object) -> bool:
        """Also `Payer IBAN`, and a column that is described, as `{"name": "iban", "type": "text"}`."""
        if isinstance(cell, dict):
            return any(self.is_name(child) for key, child in cell.items() if words_of(key) & LABELS)
        words = _bare(cell).split()
        return self.is_name(cell) or (len(words) == 2 and any(word in self._names for word in words))

    def _object(self, members: dict[str, Any]) -> dict[str, Any]:
        naming = {word for key, child in members.items() if self.is_name(child) for word in words_of(key)}
        columns = {at for header in _headers(members) for at in self.columns(header)}
        if not naming and not columns:
            return members
        redacted = dict(members)
        for key, child in members.items():
            if naming and not self.is_name(child) and _is_named_by(naming, key, child):
                redacted[key] = self._hide(child)
            elif _is_table(child):
                redacted[key] = [self._without(columns, row) for row in child]
            elif isinstance(child, list) and key.lower() in ("row", "values") and not self.columns(child):
                redacted[key] = self._without(columns, child)
        return redacted

    def _without(self, columns: set[int], row: list[Any]) -> list[Any]:
        return [self._hide(cell) if at in columns else cell for at, cell in enumerate(row)]


def _bare(cell: object) -> str:
    is_short = isinstance(cell, str) and len(cell) <= LONGEST_HEADING
    return UNIT.sub("", str(cell)).strip(" \t\ufeff*:").lower() if is_short else ""


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, list) for row in value)


def _headers(members: dict[str, Any]) -> Iterator[list[Any]]:
    """The lists that may head an object's rows: its own, and those one step in, as `schema.fields` is."""
    if any(isinstance(child, list) for child in members.values()):
        for child in members.values():
            inner = child.values() if isinstance(child, dict) else [child]
            yield from (each for each in inner if isinstance(each, list))


def _columns_of_values(header: list[Any]) -> set[int]:
    """Where a field's name is only a value, as `email` is under `channel`. Elsewhere it labels its row."""
    first = next((at for at, cell in enumerate(header) if cell), 0)
    headings = [words_of(cell) for cell in header]
    last_value = max((at for at, words in enumerate(headings) if words & VALUES), default=0)
    return {
        at
        for at, (words, following) in enumerate(pairwise([*headings, set()]))
        if at >= last_value
        and (words & KINDS or (at > first and not words & LABELS and not following & _CONTENTS))
    }


def _is_named_by(naming: set[str], key: str, child: object) -> bool:
    """Whether this member is the field's value, when another, with the words `naming`, holds its name."""
    words = words_of(key)
    if words & VALUES:
        return True
    is_label = bool(naming & LABELS) and not naming & KINDS
    return is_label and "id" not in words and (bool(words & _CONTENTS) or looks_like_a_value(child))
