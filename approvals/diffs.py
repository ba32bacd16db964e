"""The difference between two JSON values: field by field, item by item and line by line."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from dispatch.values.alignment import CONTEXT_LINES, GAP, align

ABSENT: Any = object()
_GAP = re.compile(re.escape(GAP).replace(re.escape("{:,}"), "([0-9][0-9,]{0,11})"))
# A text of one line is shown by the line too from this length, so that its changed words stand out.
LONG_LINE = 120

Path = tuple[str | int, ...]


@dataclass
class Line:
    kind: str  # added, removed, same, or gap: a count of the lines that an abridged preview leaves out
    number: int
    text: str
    stress: range = range(0)  # the words that differ from the line it replaces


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
    steps: Path = ()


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


def of_preview(preview: Mapping[str, Any] | None) -> Diff | None:
    sides = [(preview or {}).get(side) for side in ("before", "after")]
    if not preview or sides == [None, None]:
        return None
    found = diff(*sides)
    if "abridged" in preview.get("sample", ()):
        for change in found.changes:
            _count_gaps(change)
    return found


def _count_gaps(change: Change) -> None:
    skipped = 0
    for line in (line for stretch in change.stretches for line in stretch.lines):
        line.number += skipped
        if line.kind == "same" and (gap := _GAP.fullmatch(line.text)):
            line.kind, skipped = "gap", skipped + int(gap[1].replace(",", "")) - 1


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
        yield Change("same", spell(path), before, after, steps=path)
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
    old, new = (None if side is ABSENT else side for side in (before, after))
    change = Change(kind, spell(path), old, new, steps=path)
    present = [side for side in (before, after) if side is not ABSENT]
    if all(isinstance(side, str) for side in present) and any(map(is_long, present)):
        old, new = ([] if side is ABSENT else side.split("\n") for side in (before, after))
        change.stretches = _fold(list(_compare_lines(old, new)))
    return change


def is_long(text: str) -> bool:
    return "\n" in text or len(text) > LONG_LINE


def _compare_items(path: Path, before: list[Any], after: list[Any]) -> Iterator[Change]:
    for _, old, new in align([_text(item) for item in before], [_text(item) for item in after]):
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


def _compare_lines(before: list[str], after: list[str]) -> Iterator[Line]:
    for is_same, old, new in align(before, after):
        if is_same:
            yield from (Line("same", j + 1, after[j]) for j in new)
            continue
        removed = [Line("removed", i + 1, before[i]) for i in old]
        added = [Line("added", j + 1, after[j]) for j in new]
        for gone, come in zip(removed, added, strict=False):
            gone.stress, come.stress = _stress(gone.text, come.text), _stress(come.text, gone.text)
        yield from removed + added


def _stress(line: str, other: str) -> range:
    words, others = re.findall(r"\s+|\S+", line), re.findall(r"\s+|\S+", other)
    head, tail = _shared_ends(words, others)
    start, end = len("".join(words[:head])), len("".join(words[: len(words) - tail]))
    return range(start, end) if 0 < end - start < len(line) else range(0)


def _fold(lines: list[Line]) -> list[Stretch]:
    reach = range(-CONTEXT_LINES, CONTEXT_LINES + 1)
    near = {index + step for index, line in enumerate(lines) if line.kind != "same" for step in reach}
    groups = groupby(enumerate(lines), lambda item: item[0] not in near)
    stretches = [Stretch([line for _, line in group], folded) for folded, group in groups]
    for stretch in stretches:
        stretch.folded &= len(stretch.lines) > CONTEXT_LINES
    return stretches
