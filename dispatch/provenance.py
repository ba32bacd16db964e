"""Which of a call's argument values the model first met in an untrusted result.

It is a hint for the reviewer and no more: a model can reword a value, and the gateway never sees what the
user typed, unless the application gives it as the run's task.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dispatch.models import Call
from dispatch.results import Result
from dispatch.values.paths import leaves, spell
from dispatch.values.strict import compact

UNTRUSTED = "untrusted"
# Anything shorter turns up everywhere by chance.
SHORTEST_VALUE = 3
MOST_VALUES = 300
MOST_CALLS = 200
MOST_CHARACTERS = 4_000_000

# Inside a longer text: addresses, links, and identifiers such as account numbers.
_WORD = re.compile(r"[^\s<>()\[\]\"',;]{6,300}")
_NOTABLE = re.compile(r"\w@\w|://|[0-9]{4}")


@dataclass(frozen=True)
class _Sighting:
    at: datetime
    text: str
    untrusted: Call | None = None


def untrusted_values(call: Call, arguments: dict[str, Any]) -> list[dict[str, str]]:
    if UNTRUSTED not in call.run.labels:
        return []
    sightings = sorted(_sightings(call), key=lambda sighting: sighting.at)
    found: dict[str, dict[str, str]] = {}
    for path, needle in _needles(arguments):
        first = next((each for each in sightings if _contains(each.text, needle)), None)
        if first and first.untrusted:
            found.setdefault(path, {"path": path, "call": first.untrusted.id, "tool": first.untrusted.tool})
    return list(found.values())


def _sightings(call: Call) -> Iterator[_Sighting]:
    """What the run had seen and said before this call. If that is too much, the latest of it."""
    yield _Sighting(call.run.created_at, _searchable([call.run.task, call.principal]))
    earlier = Call.objects.filter(run_id=call.run_id, id__lt=call.id).order_by("-id")
    room = MOST_CHARACTERS
    for other in earlier.only("tool", "arguments", "result", "created_at", "changed_at")[
        :MOST_CALLS
    ].iterator(20):
        if room <= 0:
            return
        room -= len(other.arguments or "")
        yield _Sighting(other.created_at, _searchable(json.loads(other.arguments or "{}")))
        result = Result.from_json(other.result) if other.result else None
        if result and result.provenance and other.changed_at <= call.created_at:
            text = _searchable(result.data) if result.data is not None else _unescaped(result.kept).casefold()
            room -= len(text)
            yield _Sighting(
                other.changed_at, text, other if UNTRUSTED in result.provenance["labels"] else None
            )


def _searchable(value: Any) -> str:
    return _unescaped(compact(value)).casefold()


def _unescaped(text: str) -> str:
    """JSON's `\\n` would otherwise join its `n` to the word that follows."""
    return " ".join(re.sub(r"\\[nrt]", " ", text).replace("\\", "").split())


def _needles(arguments: dict[str, Any]) -> list[tuple[str, str]]:
    """Whole values come first, so that a long text cannot crowd out a payee."""
    values = [
        (path, str(leaf))
        for path, leaf in leaves(arguments)
        if leaf is not None and not isinstance(leaf, bool)
    ]
    values = sorted(
        (each for each in values if len(each[1]) >= SHORTEST_VALUE), key=lambda each: len(each[0])
    )
    values = values[:MOST_VALUES]
    words = [
        (path, word.rstrip(".:!?"))
        for path, text in values
        for word in _WORD.findall(text)
        if _NOTABLE.search(word)
    ]
    needles = ((spell(path), _unescaped(text).casefold()) for path, text in [*values, *words[:MOST_VALUES]])
    return [each for each in dict.fromkeys(needles) if len(each[1]) >= SHORTEST_VALUE]


def _contains(text: str, needle: str) -> bool:
    """As a whole word: 500 is not in 15000."""
    start = -1
    for _ in range(100):
        if (start := text.find(needle, start + 1)) < 0:
            return False
        neighbours = text[max(start - 1, 0) : start] + text[start + len(needle) : start + len(needle) + 1]
        if not any(letter.isascii() and letter.isalnum() for letter in neighbours):
            return True
    return False
