"""Which characters of a text the eye would miss."""

import re
import unicodedata

import emoji

_CATEGORIES = frozenset({"Cc", "Cf", "Cn", "Co", "Cs", "Zl", "Zp", "Zs"})
# Letters, marks and symbols that draw nothing: fillers, variation selectors and blanks.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
_JOINERS = "\u200c\u200d"
_VIRAMA = 9  # the combining class of the mark that joins two consonants in the scripts of India


def is_unseen(character: str) -> bool:
    if character == " ":
        return False
    return unicodedata.category(character) in _CATEGORIES or bool(_BLANK.match(character))


def unseen_in(text: str) -> set[int]:
    """Their positions, less those that shape an ordinary emoji or word, and so can be seen by their work."""
    found = {at for at, each in enumerate(text) if is_unseen(each)}
    if found and not text.isascii():
        for each in emoji.emoji_list(text):
            found.difference_update(range(each["match_start"], each["match_end"]))
    return {at for at in found if not _shapes_a_word(text, at)}


def _shapes_a_word(text: str, at: int) -> bool:
    if text[at] not in _JOINERS or at == 0:
        return False
    before, after = text[at - 1], text[at + 1 : at + 2]
    return unicodedata.combining(before) == _VIRAMA or all(map(_is_arabic, (before, after)))


def _is_arabic(letter: str) -> bool:
    return bool(letter) and not is_unseen(letter) and unicodedata.name(letter, "").startswith("ARABIC ")
