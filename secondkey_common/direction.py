"""Hebrew and Arabic read in their own order, and cannot reorder the numbers and words beside them."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

_LEFT, _RIGHT, _NUMBER, _OTHER = "L", "R", "N", "O"
_CLASSES = {"L": _LEFT, "R": _RIGHT, "AL": _RIGHT, "EN": _NUMBER, "AN": _NUMBER}
_RIGHT_TO_LEFT_RUN = re.compile("R(?:[RNO]*R)?")
_LEFT_TO_RIGHT_RUN = re.compile("[LN](?:[LNO]*[LN])?")


class Piece(NamedTuple):
    """A word, or the gap between two."""

    text: str
    html: str


def in_reading_order(pieces: Sequence[Piece]) -> str:
    lines = groupby(pieces, lambda piece: "\n" in piece.text)
    return "".join(_line(list(line)) for _, line in lines)


def _line(pieces: list[Piece]) -> str:
    """It takes the direction of its first letter."""
    classes = [_classes(piece.text) for piece in pieces]
    kinds = "".join(map(_kind, classes))
    html = [
        f"<bdi>{piece.html}</bdi>" if _RIGHT in found and found.strip(_RIGHT) else piece.html
        for piece, found in zip(pieces, classes, strict=True)
    ]
    if kinds.lstrip(_NUMBER + _OTHER).startswith(_RIGHT):
        return _right_to_left(html, kinds)
    for run in _RIGHT_TO_LEFT_RUN.finditer(kinds):
        span = slice(*run.span())
        html[span] = [_right_to_left(html[span], run[0]), *[""] * (len(run[0]) - 1)]
    return "".join(html)


def _right_to_left(html: list[str], kinds: str) -> str:
    """Numbers and Latin words within it keep their own order, as the groups of an account number must."""
    for run in _LEFT_TO_RIGHT_RUN.finditer(kinds):
        last = html[run.end() - 1]
        word = last.rstrip(".,:!?")  # which belong to the sentence
        html[run.end() - 1] = f"{word}</bdi>{last[len(word) :]}"
        html[run.start()] = f'<bdi dir="ltr">{html[run.start()]}'
    return f'<bdi dir="rtl">{"".join(html)}</bdi>'


def _classes(word: str) -> str:
    """Format characters are drawn as badges, so they have no direction."""
    seen = (each for each in word if unicodedata.category(each) != "Cf")
    return "".join(_CLASSES.get(unicodedata.bidirectional(each), "") for each in seen)


def _kind(classes: str) -> str:
    return classes.lstrip(_NUMBER)[:1] or classes[:1] or _OTHER
