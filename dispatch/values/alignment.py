"""Lining up two texts or lists, and leaving out what they share."""

from collections.abc import Sequence
from typing import Any

from rapidfuzz.distance import Levenshtein

CONTEXT_LINES = 3
GAP = "[{:,} unchanged lines are left out]"


def align(old: Sequence[str], new: Sequence[str]) -> list[tuple[bool, range, range]]:
    """Matching stretches of the two, each either equal throughout or replaced."""
    numbers: dict[str, int] = {}  # since the library would take equal hashes for equal lines
    a, b = ([numbers.setdefault(each, len(numbers)) for each in side] for side in (old, new))
    stretches: list[tuple[bool, range, range]] = []
    for step in Levenshtein.opcodes(a, b, score_hint=32):
        is_same, i, j = step.tag == "equal", step.src_start, step.dest_start
        if not is_same and stretches and not stretches[-1][0]:
            _, earlier_old, earlier_new = stretches.pop()
            i, j = earlier_old.start, earlier_new.start
        stretches.append((is_same, range(i, step.src_end), range(j, step.dest_end)))
    return stretches


def abridged(before: Any, after: Any) -> tuple[Any, Any]:
    """Both values with every change, but with one line for each long stretch of text that they share."""
    if isinstance(before, dict) and isinstance(after, dict):
        pairs = {key: abridged(before[key], after[key]) for key in before.keys() & after.keys()}
        old, new = ({key: pair[side] for key, pair in pairs.items()} for side in (0, 1))
        return before | old, after | new
    if not (isinstance(before, str) and isinstance(after, str)):
        return before, after
    old_lines, new_lines = before.split("\n"), after.split("\n")
    kept: tuple[list[str], list[str]] = ([], [])
    for is_same, *places in align(old_lines, new_lines):
        for side, lines, place in zip(kept, (old_lines, new_lines), places, strict=True):
            part = lines[place.start : place.stop]
            if is_same and (shared := len(part) - 2 * CONTEXT_LINES) > 1:
                part[CONTEXT_LINES:-CONTEXT_LINES] = [GAP.format(shared)]
            side.extend(part)
    return "\n".join(kept[0]), "\n".join(kept[1])
