"""The difference between two JSON values: field by field, item by item and line by line."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import groupby
from typing import Any

ABSENT: Any = object()
CONTEXT_LINES = 3
# Aligning is quadratic. Past this many pairs, a stretch is shown as replaced whole.
MOST_PAIRS = 250_000

Path = tuple[str | int, ...]


@dataclass
class Line:
    kind: str  # added, removed or same
    number: int
    text: str
    # The words that differ from the line it replaces, as a slice.
    stress: tuple[int, int] | None = None


@dataclass
class Stretch:
    lines: list[Line]
    folded: bool  # unchanged, and far from any change


@dataclass
class Change:
    kind: str  # added, removed, changed or same
    path: str
    before: Any = None
    after: Any = None
    stretches: list[Stretch] = field(default_factory=list)  # for text of several lines


@dataclass
class Diff:
    changes: list[Change]
    unchanged: list[Change]

    @property
    def tally(self) -> str:
        kinds = [change.kind for change in self.changes]
        return ", ".join(f"{kinds.count(kind)} {kind}" for kind in sorted(set(kinds)))


def diff(before: Any, after: Any) -> Diff:
    """None for a whole side means that the thing does not exist there."""
    found = list(_compare((), ABSENT if before is None else before, ABSENT if after is None else after))
    return Diff([c for c in found if c.kind != "same"], [c for c in found if c.kind == "same"])


def of_preview(preview: dict[str, Any] | None) -> Diff | None:
    sides = [(preview or {}).get(side) for side in ("before", "after")]
    return None if sides == [None, None] else diff(*sides)


def spell(path: Path) -> str:
    """A path that cannot be mistaken for another: odd keys are quoted."""
    steps = (
        f".{step}" if isinstance(step, str) and re.fullmatch(r"[\w$-]+", step) else f"[{_text(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def _text(value: Any) -> str:
    # Values are compared as JSON, because in Python True equals 1.
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def _compare(path: Path, before: Any, after: Any) -> Iterator[Change]:
    present = [side for side in (before, after) if side is not ABSENT]
    if not present:
        return
    if len(present) == 2 and _text(before) == _text(after) and (path or not isinstance(before, dict)):
        yield Change("same", spell(path), before, after)
    elif all(isinstance(side, dict) for side in present) and any(present) and (len(present) == 2 or not path):
        old, new = ({} if side is ABSENT else side for side in (before, after))
        for key in old | new:
            yield from _compare((*path, key), old.get(key, ABSENT), new.get(key, ABSENT))
    elif isinstance(before, list) and isinstance(after, list):
        yield from _compare_items(path, before, after)
    elif path or any(side != {} for side in present):
        yield _leaf(path, before, after)


def _leaf(path: Path, before: Any, after: Any) -> Change:
    kind = "added" if before is ABSENT else "removed" if after is ABSENT else "changed"
    change = Change(
        kind, spell(path), None if before is ABSENT else before, None if after is ABSENT else after
    )
    present = [side for side in (before, after) if side is not ABSENT]
    if all(isinstance(side, str) for side in present) and any("\n" in side for side in present):
        old, new = ([] if side is ABSENT else side.split("\n") for side in (before, after))
        change.stretches = _fold(list(_compare_lines(old, new)))
    return change


def _compare_items(path: Path, before: list[Any], after: list[Any]) -> Iterator[Change]:
    for old, new in _align([_text(item) for item in before], [_text(item) for item in after]):
        if len(old) == len(new):
            for i, j in zip(old, new, strict=True):
                yield from _compare((*path, j), before[i], after[j])
        else:
            yield from (_leaf((*path, i), before[i], ABSENT) for i in old)
            yield from (_leaf((*path, j), ABSENT, after[j]) for j in new)


def _shared_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    most = min(len(old), len(new))
    head = next((i for i in range(most) if old[i] != new[i]), most)
    return head, next((i for i in range(most - head) if old[-1 - i] != new[-1 - i]), most - head)


def _align(old: list[str], new: list[str]) -> list[tuple[range, range]]:
    """Matching stretches of the two lists, each either equal throughout or replaced."""
    head, tail = _shared_ends(old, new)
    a, b = range(head, len(old) - tail), range(head, len(new) - tail)
    middle = [(a, b)]
    if len(a) * len(b) <= MOST_PAIRS:
        matcher = SequenceMatcher(None, old[a.start : a.stop], new[b.start : b.stop])
        middle = [(a[i1:i2], b[j1:j2]) for _, i1, i2, j1, j2 in matcher.get_opcodes()]
    return [(range(head), range(head)), *middle, (range(a.stop, len(old)), range(b.stop, len(new)))]


def _compare_lines(before: list[str], after: list[str]) -> Iterator[Line]:
    for old, new in _align(before, after):
        removed = [Line("removed", i + 1, before[i]) for i in old]
        added = [Line("added", j + 1, after[j]) for j in new]
        if [line.text for line in removed] == [line.text for line in added]:
            yield from (Line("same", line.number, line.text) for line in added)
            continue
        for gone, come in zip(removed, added, strict=False):
            gone.stress, come.stress = _stress(gone.text, come.text), _stress(come.text, gone.text)
        yield from removed + added


def _stress(line: str, other: str) -> tuple[int, int] | None:
    # Whole words, so that the renderer still sees a word that mixes scripts.
    words, others = re.findall(r"\s+|\S+", line), re.findall(r"\s+|\S+", other)
    head, tail = _shared_ends(words, others)
    start, end = len("".join(words[:head])), len("".join(words[: len(words) - tail]))
    return (start, end) if 0 < end - start < len(line) else None


def _fold(lines: list[Line]) -> list[Stretch]:
    reach = range(-CONTEXT_LINES, CONTEXT_LINES + 1)
    near = {index + step for index, line in enumerate(lines) if line.kind != "same" for step in reach}
    groups = groupby(enumerate(lines), lambda item: item[0] not in near)
    stretches = [Stretch([line for _, line in group], folded) for folded, group in groups]
    for stretch in stretches:
        stretch.folded &= len(stretch.lines) > CONTEXT_LINES
    return stretches
