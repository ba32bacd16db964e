"""The values in a call's arguments that its tool marks as sensitive."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from dispatch.catalog.in_force import Tool
from dispatch.catalog.schema.tools import Mark
from dispatch.values.mentions import Mention, as_whole, links_in
from dispatch.values.paths import Path, leaves, spell
from dispatch.values.redaction import values_under

# In one argument. Past this, it is unvouched whatever it holds.
MOST_VALUES = 1000


@dataclass(frozen=True)
class Sensitive:
    argument: str  # the path of the marked argument, with no list's index
    path: Path  # of the value itself
    mark: Mark
    mention: Mention | None  # None: there are too many, or it is nothing that can be vouched for

    @property
    def is_a_destination(self) -> bool:
        """As a link in text is too. Only the task vouches for anything else."""
        return self.mention is not None and self.mark != "commitment"


def sensitive_values(tool: Tool, arguments: dict[str, Any]) -> list[Sensitive]:
    found = []
    for field, mark in tool.config.sensitive.items():
        for path, value in values_under([field], arguments):
            argument = spell(step for step in path if isinstance(step, str))
            values = list(islice(_values(value, path, mark), MOST_VALUES + 1))
            if len(values) > MOST_VALUES:
                values = [(path, None)]
            found += [Sensitive(argument, at, mark, mention) for at, mention in dict.fromkeys(values)]
    return found


def _values(value: Any, at: Path, mark: Mark) -> Iterator[tuple[Path, Mention | None]]:
    seen: set[str] = set()
    for path, leaf in leaves(value, at):
        keys = new_keys(path[len(at) :], seen)
        yield from ((path, mention) for key in keys for mention in links_in(key))
        if mark == "text":
            yield from ((path, mention) for mention in links_in(leaf if isinstance(leaf, str) else ""))
        elif mark == "commitment" and (leaf is True or not str(leaf).strip()):
            yield path, None  # an empty name or prefix may stand for everything
        elif not isinstance(leaf, bool | None):
            yield from ((path, mention) for mention in as_whole(text_of(leaf)))


def new_keys(path: Path, seen: set[str]) -> list[str]:
    """So that a long key is read once, and not for each value under it."""
    keys = [step for step in path if isinstance(step, str) and step not in seen]
    seen.update(keys)
    return keys


def text_of(leaf: object) -> str:
    return str(int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf)
