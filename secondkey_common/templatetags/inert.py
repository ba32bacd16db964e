"""The one renderer for text that an agent, a tool or a user wrote.

It is escaped, its direction is isolated, and whatever the eye would miss is drawn. Nothing is dropped.
"""

import json
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from html import escape
from typing import Any

from django import template
from django.utils.safestring import SafeString

from secondkey_common.direction import Piece, in_reading_order
from secondkey_common.unseen import unseen_in

register = template.Library()

# First words of character names that say nothing of script, or whose scripts share words by custom.
_NEUTRAL_SCRIPTS = frozenset(
    {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "HALFWIDTH"}
    | {"MASCULINE", "FEMININE", "MICRO"}
)
_PLAIN = re.compile(r"[!-~]+(?: [!-~]+)*")
_PIECES = re.compile(r"(?P<gap>(?:[ \t\n]|\r\n)+)|(?P<chunk>(?:[^ \t\n\r]|\r(?!\n))+)")
_WORD_OR_CHARACTER = re.compile(r"[^\W\d_]+|.", re.DOTALL)
_HOST = re.compile(r"(?:@|://)([\w.-]{1,253})")
_LONGEST_DRAWN_GAP = 40
_MOST_DRAWN_BREAKS = 3
_MOST_STACKED_MARKS = 3


class Figure(str):
    """The gateway's own words for a value within JSON, such as $42.00. It has no quotes, so is no string."""


@register.filter
def inert(text: Any) -> SafeString:
    """Text, inline or of many lines."""
    return SafeString(f'<bdi class="inert">{draw("" if text is None else str(text))}</bdi>')


@register.filter
def inert_list(texts: Iterable[Any]) -> SafeString:
    return SafeString(", ".join(map(inert, texts)))


@register.filter
def inert_json(value: Any) -> SafeString:
    """Any JSON value, indented. Strings keep their quotes, so "5" never passes for 5."""
    return SafeString(f'<span class="json">{_json(value)}</span>')


@register.filter
def inert_plain(text: Any) -> str:
    """For titles, options and attributes, where there can be no markup. The template escapes it."""
    unseen = unseen_in(str(text))
    return "".join(f"[U+{ord(each):04X}]" if at in unseen else each for at, each in enumerate(str(text)))


def draw(text: str, stress: range = range(0)) -> str:
    """HTML for text. The words that `stress` touches are marked."""
    if _PLAIN.fullmatch(text) and not stress:
        return escape(text)
    pieces = []
    for piece in _PIECES.finditer(text):
        if piece["chunk"]:
            html = _chunk(piece[0])
        else:
            is_inner = piece.start() > 0 and piece.end() < len(text)
            html = " " if piece[0] == " " and is_inner else _gap(piece[0])
        is_stressed = piece.start() < stress.stop and piece.end() > stress.start
        pieces.append(Piece(piece[0], f"<mark>{html}</mark>" if is_stressed else html))
    drawn = "".join(each.html for each in pieces) if text.isascii() else in_reading_order(pieces)
    return drawn.replace("</mark><mark>", "")


def _badge(label: str, title: str) -> str:
    return f'<span class="unseen" title="{escape(title)}">{escape(label)}</span>'


def _gap(gap: str) -> str:
    # A long gap would push what follows it out of sight, so it is counted instead.
    if len(gap) > _LONGEST_DRAWN_GAP or gap.count("\n") > _MOST_DRAWN_BREAKS:
        names = {" ": "spaces", "\t": "tabs", "\n": "line breaks"}
        counts = ", ".join(f"{gap.count(each)} {name}" for each, name in names.items() if each in gap)
        return _badge(counts, "A long run of white space")
    drawn = re.sub(" +", r'<span class="spaces">\g<0></span>', gap)
    drawn = drawn.replace("\t", '<span class="tab">\t</span>').replace("\r", '<span class="return"></span>')
    return drawn.replace("\n", '<span class="break"></span>\n')


def _chunk(chunk: str) -> str:
    if _PLAIN.fullmatch(chunk):
        return escape(chunk)
    drawn, marks, unseen = [], 0, unseen_in(chunk)
    for piece in _WORD_OR_CHARACTER.finditer(chunk):
        marks = marks + 1 if unicodedata.category(piece[0][0]).startswith("M") else 0
        letters = enumerate(piece[0], piece.start())
        hides = marks > _MOST_STACKED_MARKS
        html = "".join(_code_point(each) if hides or at in unseen else escape(each) for at, each in letters)
        drawn.append(_with_scripts(piece[0], html))
    for host in _HOST.findall(chunk):
        if not host.isascii():
            drawn.append(_badge(_punycode(host), "This host's name as the network spells it"))
    return "".join(drawn)


def _with_scripts(word: str, drawn: str) -> str:
    scripts = sorted({_script(each) for each in word if each.isalpha()} - _NEUTRAL_SCRIPTS)
    if len(scripts) < 2:
        return drawn
    names = " + ".join(script.title() for script in scripts)
    return f'<span class="mixed">{drawn}</span>{_badge(names, "This word mixes scripts")}'


def _code_point(character: str) -> str:
    return _badge(f"U+{ord(character):04X}", unicodedata.name(character, "control or unassigned").lower())


@lru_cache(maxsize=4096)
def _script(letter: str) -> str:
    return unicodedata.name(letter, "UNNAMED").split()[0]


def _punycode(host: str) -> str:
    labels = host.lower().split(".")
    return ".".join(each if each.isascii() else "xn--" + each.encode("punycode").decode() for each in labels)


def _json(value: Any) -> str:
    if isinstance(value, Figure):
        return f'<span class="literal">{escape(value)}</span>'
    if isinstance(value, str):
        return f'<bdi class="inert string">{draw(value)}</bdi>'
    if isinstance(value, dict) and value:
        members = (f'<bdi class="inert key">{draw(str(k))}</bdi>: {_json(v)}' for k, v in value.items())
        return "{" + "".join(f'<span class="member">{each}</span>' for each in members) + "}"
    if isinstance(value, list | tuple) and value:
        return "[" + "".join(f'<span class="member">{_json(each)}</span>' for each in value) + "]"
    return f'<span class="literal">{escape(json.dumps(value, default=str))}</span>'
