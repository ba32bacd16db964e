"""A schema's regular expressions, by ECMA-262 and in bounded time. Python's `re` offers neither."""

import re
from collections.abc import Callable
from functools import lru_cache

import jsonschema_rs

# Only lookaround and backreferences need the backtracking engine. Its steps are counted, but each step may
# scan the text, so the text is bounded too.
MOST_BACKTRACKS = 100_000
LONGEST_BACKTRACKED_TEXT = 10_000

# JavaScript takes `[\w-.]` and `[^]`, and real schemas have them. The engine wants them spelled otherwise.
_LOOSE = re.compile(r"\\[dswDSW]-|-(?=\\[dswDSW])|\[\^\]|\\.")


class Undecided(Exception):
    """Checking would take too long. It is not a mismatch, which `not` would turn into a pass."""


@lru_cache(maxsize=4096)
def matcher(pattern: str) -> Callable[[str], bool]:
    """ValueError if the pattern is not a regular expression."""
    schema = {"pattern": _LOOSE.sub(_tightened, pattern)}
    try:
        return jsonschema_rs.Draft202012Validator(
            schema, pattern_options=jsonschema_rs.RegexOptions()
        ).is_valid
    except ValueError:
        options = jsonschema_rs.FancyRegexOptions(backtrack_limit=MOST_BACKTRACKS)
        backtracking = jsonschema_rs.Draft202012Validator(schema, pattern_options=options)

    def matches(text: str) -> bool:
        if len(text) > LONGEST_BACKTRACKED_TEXT:
            raise Undecided(
                f"text over {LONGEST_BACKTRACKED_TEXT} characters cannot be matched to its pattern"
            )
        error = next(backtracking.iter_errors(text), None)
        if error and not isinstance(error.kind, jsonschema_rs.ValidationErrorKind.Pattern):
            raise Undecided("matching a text to its pattern takes too many steps")
        return error is None

    return matches


def _tightened(found: re.Match[str]) -> str:
    piece = found[0]
    if piece == "[^]":
        return r"[\s\S]"
    return f"{piece[:-1]}\\-" if piece.endswith("-") and piece != r"\-" else piece
