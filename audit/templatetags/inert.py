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

register = template.Library()

_UNSEEN_CATEGORIES = frozenset({"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp", "Zs"})
# Letters, marks and symbols that draw nothing: fillers, variation selectors and blanks.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
# First words of character names that say nothing of script, or whose scripts share words by custom.
_NEUTRAL_SCRIPTS = frozenset(
    {"CJK", "HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "BOPOMOFO", "IDEOGRAPHIC", "HALFWIDTH"}
    | {"MASCULINE", "FEMININE", "MICRO"}
)
_PLAIN = re.compile(r"[!-~]+(?: [!-~]+)*")
_PIECES = re.compile(r"(?P<gap>[ \t\n]+)|(?P<chunk>[^ \t\n]+)")
_WORD_OR_CHARACTER = re.compile(r"[^\W\d_]+|.", re.DOTALL)
_HOST = re.compile(r"(?:@|://)([\w.-]{1,253})")
_LONGEST_DRAWN_GAP = 40
_MOST_DRAWN_BREAKS = 3
_MOST_STACKED_MARKS = 3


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
    return "".join(f"[U+{ord(each):04X}]" if is_unseen(each) else each for each in str(text))


def is_unseen(character: str) -> bool:
    if character == " ":
        return False
    return unicodedata.category(character) in _UNSEEN_CATEGORIES or bool(_BLANK.match(character))


def draw(text: str, *, starts: bool = True, ends: bool = True) -> str:
    """HTML for text, or for a part of it: only at its real start and end is one space worth marking."""
    if _PLAIN.fullmatch(text):
        return escape(text)
    drawn = []
    for piece in _PIECES.finditer(text):
        at_edge = (starts and piece.start() == 0) or (ends and piece.end() == len(text))
        if piece["chunk"]:
            drawn.append(_chunk(piece["chunk"]))
        else:
            drawn.append(" " if piece["gap"] == " " and not at_edge else _gap(piece["gap"]))
    # Neighbouring right-to-left words share their isolation, so that a sentence still reads in order.
    return "".join(drawn).replace("</bdi> <bdi>", " ")


def _badge(label: str, title: str) -> str:
    return f'<span class="unseen" title="{escape(title)}">{escape(label)}</span>'


def _gap(gap: str) -> str:
    # A long gap would push what follows it out of sight, so it is counted instead.
    if len(gap) > _LONGEST_DRAWN_GAP or gap.count("\n") > _MOST_DRAWN_BREAKS:
        names = {" ": "spaces", "\t": "tabs", "\n": "line breaks"}
        counts = ", ".join(f"{gap.count(each)} {name}" for each, name in names.items() if each in gap)
        return _badge(counts, "A long run of white space")
    drawn = re.sub(" +", r'<span class="spaces">\g<0></span>', gap)
    return drawn.replace("\t", '<span class="tab">\t</span>').replace("\n", '<span class="break"></span>\n')


def _chunk(chunk: str) -> str:
    if _PLAIN.fullmatch(chunk):
        return escape(chunk)
    drawn, marks = [], 0
    for piece in _WORD_OR_CHARACTER.findall(chunk):
        marks = marks + 1 if unicodedata.category(piece[0]).startswith("M") else 0
        drawn.append(_code_point(piece) if marks > _MOST_STACKED_MARKS else _word(piece))
    for host in _HOST.findall(chunk):
        if not host.isascii():
            drawn.append(_badge(_punycode(host), "This host's name as the network spells it"))
    # Isolated, so that right-to-left letters cannot reorder the numbers and words beside them.
    return f"<bdi>{''.join(drawn)}</bdi>" if _turns(chunk) else "".join(drawn)


def _turns(chunk: str) -> bool:
    return any(unicodedata.bidirectional(each) in ("R", "AL") for each in chunk)


def _word(word: str) -> str:
    drawn = "".join(_code_point(each) if is_unseen(each) else escape(each) for each in word)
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
    if isinstance(value, str):
        return f'<bdi class="inert string">{draw(value)}</bdi>'
    if isinstance(value, dict) and value:
        members = (f'<bdi class="inert key">{draw(str(k))}</bdi>: {_json(v)}' for k, v in value.items())
        return "{" + "".join(f'<span class="member">{each}</span>' for each in members) + "}"
    if isinstance(value, list | tuple) and value:
        return "[" + "".join(f'<span class="member">{_json(each)}</span>' for each in value) + "]"
    return f'<span class="literal">{escape(json.dumps(value, default=str))}</span>'
