"""Reading text that is nearly JSON, where it can mean only one thing.

The text is respelled and then read as strictly as any other. Nothing is ever added to it, so a text that was
cut short stays refused.
"""

import re
from contextlib import suppress
from typing import Any

from django.conf import settings

from dispatch.values.strict import StrictError, parse, read_arguments

# JSON text may hold more JSON text.
MOST_LAYERS = 4

# A string may be left open, or the search would begin again at each of its escaped quotes.
_PIECE = re.compile(
    r"""(?P<double>"(?:[^"\\]|\\.)*+"?)|'(?P<single>(?:[^'\\]|\\.)*+)(?P<closed>')?"""
    r"|(?P<word>[A-Za-z_]\w*+)(?P<colon>\s*+:)?|[\[{]\s*+,|(?P<comma>,)(?=\s*+[\]}])",
    re.DOTALL,
)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL | re.IGNORECASE)
_ESCAPE_OR_BREAK = re.compile(r"\\.|[\n\r\t]", re.DOTALL)
_ESCAPE_OR_QUOTE = re.compile(r'\\.|"', re.DOTALL)
_BREAKS = {"\n": r"\n", "\r": r"\r", "\t": r"\t"}
# Python keeps the backslash of `\/` and JSON drops it, so that one is made unreadable.
_QUOTES = {'"': r"\"", r"\'": "'", r"\/": r"\?"}
_WORDS = {"True": "true", "TRUE": "true", "False": "false", "FALSE": "false", "None": "null"}


def mended_arguments(raw: Any) -> tuple[dict[str, Any], list[str]]:
    """As `read_arguments`, with a note for each slip. If they cannot be mended, it raises what that does."""
    try:
        return read_arguments(raw), []
    except StrictError:
        if not isinstance(raw, str) or len(raw) > settings.MAX_ARGUMENT_BYTES:
            raise
        with suppress(StrictError):
            value, notes = mended_value(raw)
            if isinstance(value, dict):
                return read_arguments(value), [f"the arguments: {note}" for note in notes]
        raise


def mended_value(text: str) -> tuple[Any, list[str]]:
    """What the text spells, if that is anything but more text."""
    notes: list[str] = []
    for _ in range(MOST_LAYERS):
        value = parse(_respelled(text, notes))
        if not isinstance(value, str):
            return value, list(dict.fromkeys(notes))
        text = value
        notes.append("read JSON that was encoded twice")
    raise StrictError("it is text within text")


def _respelled(text: str, notes: list[str]) -> str:
    def string(quoted: str) -> str:
        if (escaped := _replaced(_ESCAPE_OR_BREAK, _BREAKS, quoted)) != quoted:
            notes.append("read a raw line break or tab as part of its string")
        return escaped

    def piece(found: re.Match[str]) -> str:
        if found["double"]:
            return string(found["double"])
        if found["closed"]:
            notes.append("read single quotes as double")
            return string('"' + _replaced(_ESCAPE_OR_QUOTE, _QUOTES, found["single"]) + '"')
        if found["colon"]:
            notes.append("read a key that had no quotes")
            return f'"{found["word"]}":'
        if word := _WORDS.get(found["word"]):
            notes.append(f"read {found['word']} as {word}")
            return word
        if found["comma"]:
            notes.append("dropped a comma before a closing bracket")
            return ""
        return found[0]

    if fenced := _FENCED.fullmatch(text.strip()):
        notes.append("dropped the code fence around them")
        text = fenced[1]
    return _PIECE.sub(piece, text)


def _replaced(pattern: re.Pattern[str], table: dict[str, str], text: str) -> str:
    return pattern.sub(lambda found: table.get(found[0], found[0]), text)
