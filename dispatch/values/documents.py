"""Hiding named fields in text that is not JSON: CSV, XML, YAML, forms and the like.

Text that names such a field in a way that none of these rules can follow is withheld whole.
"""

import csv
import io
import re
from collections.abc import Collection, Iterator

from dispatch.values.tables import FIELD, KINDS, UNIT, Tables, looks_like_a_value, words_of

WITHHELD = f"{FIELD} This text is withheld: it has a redacted field, in a form that cannot be taken apart."
DELIMITERS = ",;\t|"
NEARBY = 200  # how far from a name its surroundings are read, which keeps the time linear
# Sentences have these words, and headers seldom do.
_PROSE = {
    *("a", "an", "and", "are", "by", "for", "her", "his", "i", "if", "is", "it", "me", "my", "or", "our"),
    *("please", "thanks", "that", "the", "their", "this", "via", "was", "we", "with", "you", "your"),
}

_QUOTED = r"""(?:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
# One value after `name:` or `name=`. A value that opens a block or a list does not end with its line.
_VALUE = re.compile(
    rf"""["']?[ \t]*+[:=][ \t]*+({_QUOTED}|[^\s|>\[{{("'][^\r\n]*+(?!\r?\n[ \t]+[^\s:]++(?:\s|$)))"""
)
_ALREADY_HIDDEN = re.compile(rf"""\\*+["']?\s*+[:=]\s*+["']?{re.escape(FIELD)}""")
_REST_OF_TAG = re.compile(r"""(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""")
_OPENS_TAG = re.compile(r"<((?:[\w.-]+:)?)$")
_CLOSES_TAG = re.compile(r"</(?:[\w.-]+:)?$")
_KEY_BEFORE = re.compile(r"""(\w+)["']?\s*[:=]\s*["']?$""")
_MARKUP_AFTER = re.compile(r"""[:="'\]<|]|%5D""", re.IGNORECASE)
_NOT_A_HEADER = re.compile(r"[<>{}=]|:(?:\s|$)")


class Unfollowable(Exception):
    pass


class Documents:
    def __init__(self, names: Collection[str]) -> None:
        self._tables = Tables(names)
        spelled = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        self._name = re.compile(rf"(?<![^\W_])(?<![_-])(?:{spelled})(?![\w-])", re.IGNORECASE)

    def redact(self, text: str) -> str:
        if not self._name.search(text):
            return text
        try:
            return self._table(text) or "".join(self._pieces(text))
        except (Unfollowable, csv.Error):
            return WITHHELD

    def _table(self, text: str) -> str | None:
        """None unless the text is CSV, or the like."""
        first, _, rest = text.partition("\n")
        delimiter = max(DELIMITERS, key=first.count)
        if not rest.strip() or _NOT_A_HEADER.search(first):
            return None
        is_spaced = first.count(f"{delimiter} ") == first.count(delimiter)
        rows = list(
            csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=is_spaced)
        )
        hidden = self._tables.columns(rows[0])
        is_sentence = is_spaced and _is_prose(first)
        if (is_sentence or len(rows[0]) < 2) and not any(map(self._tables.is_name, rows[0])):
            return None
        if not _lines_up(rows, hidden):
            if hidden and not is_sentence:
                raise Unfollowable
            return None
        header, *body = self._tables.rows(rows)
        redacted = [header, *([self.redact(cell) for cell in row] for row in body)]
        if redacted == rows:
            return text
        written, ending = io.StringIO(), "\r\n" if first.endswith("\r") else "\n"
        csv.writer(written, delimiter=delimiter, lineterminator=ending).writerows(redacted)
        return written.getvalue()

    def _pieces(self, text: str) -> Iterator[str]:
        position = searched = 0
        while name := self._name.search(text, searched):
            start, end = _value_of(name, text)
            if start < end:
                yield from (text[position:start], " " * (start == name.end()), FIELD)
                position = end
            searched = end
        yield text[position:]


def _lines_up(rows: list[list[str]], hidden: set[int]) -> bool:
    """Whether each cell is under its own heading. The last row may have been cut."""
    header, *body = (row for row in rows if row)
    if any(len(row) != len(header) for row in body[:-1]) or any(len(row) > len(header) for row in body[-1:]):
        return False
    # An unquoted `Doe, Ada` pushes the rest of its row along, and leaves a cell that begins with a space.
    reach = slice(1, max(hidden, default=0) + 1)
    return not any(
        cell.startswith(" ") and not heading.startswith(" ")
        for row in body
        for cell, heading in zip(row[reach], header[reach], strict=False)
    )


def _value_of(name: re.Match[str], text: str) -> tuple[int, int]:
    """Where the value that goes with this mention starts and ends. An empty span if it has none."""
    before, at = text[max(name.start() - 60, 0) : name.start()], name.end()
    if tag := _OPENS_TAG.search(before):
        return _content(tag[1] + name[0], at, text)
    if _ALREADY_HIDDEN.match(text, at) or _CLOSES_TAG.search(before):
        return at, at
    if unit := UNIT.match(text, at):
        at = unit.end()
    if value := _VALUE.match(text, at):
        is_quoted = value[1][0] in "\"'"
        return value.start(1) + is_quoted, value.end(1) - is_quoted
    after = text[at : at + NEARBY]
    key = _KEY_BEFORE.search(before)
    is_a_kind = key and words_of(key[1]) & KINDS and "value" not in (before + after).lower()
    if not is_a_kind and _is_set_apart(before.rpartition("\n")[2], name[0], after):
        raise Unfollowable
    return name.end(), name.end()  # a word in prose, or a value as in `channel: email`


def _is_set_apart(left: str, name: str, after: str) -> bool:
    """Whether a name stands as a heading or a label would. `left` is what its line has before it."""
    right, has_more, rest = after.partition("\n")
    line = left + name + right
    below = next((each for each in rest.splitlines() if each.strip("-=+| ")), "")
    precedes, follows = left.rstrip(" *`"), right.lstrip(" \t*`").rstrip()
    if _MARKUP_AFTER.match(follows) or precedes.endswith("|"):
        return True
    if left.endswith(("  ", "\t", ",", ";")) or right.startswith(("  ", "\t")):
        return True
    ends_cell, starts_cell = follows[:1] in ("", ",", ";"), precedes[-1:] in ("", ",", ";")
    if not precedes and not follows:
        return bool(has_more)
    if ends_cell and follows[1:2].strip():
        return True  # prose has a space after its commas
    if starts_cell and ends_cell:
        is_over_a_row = line.count(",") == below.count(",") > 0
        return not _is_prose(line) or is_over_a_row or looks_like_a_value(follows)
    return _heads_words(line, below)


def _heads_words(line: str, below: str) -> bool:
    """Whether these may be a header and a row, with single spaces between their cells."""
    if _is_prose(line) or ": " in line or line.rstrip().endswith((".", "!", "?")):
        return False
    return len(line.split()) == len(below.split()) or (looks_like_a_value(below) and not _is_prose(below))


def _is_prose(line: str) -> bool:
    return not _PROSE.isdisjoint(word.strip(",;.!?") for word in line.lower().split())


def _content(tag: str, at: int, text: str) -> tuple[int, int]:
    """All of an XML element but its name, since attributes may hold its value. A cut one runs to the end."""
    opening, depth = _REST_OF_TAG.match(text, at), 1
    if opening is None:
        return at, len(text)
    if opening[0].endswith("/>"):
        return at, opening.end() - 2
    start = opening.end() if opening[0] == ">" else at
    for found in re.compile(rf"<!\[CDATA\[.*?(?:\]\]>|\Z)|<(/?){re.escape(tag)}(?=[\s>])", re.S).finditer(
        text, opening.end()
    ):
        depth += {None: 0, "": 1, "/": -1}[found[1]]
        if depth == 0:
            return start, found.start()
    return start, len(text)
