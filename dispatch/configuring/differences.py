"""What one catalog changes in another."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import unified_diff
from typing import Any, Literal

from dispatch.catalog.in_force import Catalog

MARKS = {"added": "+", "removed": "-", "changed": "~"}
# Sections whose entries have names, and the word for one entry.
NAMED = {
    "credentials": "credential",
    "mcp_servers": "server",
    "tools": "tool",
    "rules": "rule",
    "budgets": "budget",
    "prices": "price",
    "toolsets": "toolset",
}


@dataclass(frozen=True)
class Change:
    action: Literal["added", "removed", "changed"]
    what: str  # tool, rule, budget and so on, or setting
    name: str
    keys: tuple[str, ...] = ()  # those that changed, such as http.url
    details: tuple[str, ...] = ()  # lines that show old and new values

    def __str__(self) -> str:
        keys = f" ({', '.join(self.keys)})" if self.keys else ""
        return f"{MARKS[self.action]} {self.what} {self.name}{keys}"


def changes_between(old: Catalog, new: Catalog) -> list[Change]:
    before, after = entries_of(old), entries_of(new)
    changes = [Change("removed", *entry) for entry in before if entry not in after]
    for entry, value in after.items():
        if entry not in before:
            changes.append(Change("added", *entry))
        elif found := list(_differences(before[entry], value, "")):
            keys = tuple(dict.fromkeys(key for key, _, _ in found if key))
            details = tuple(line for difference in found for line in _shown(*difference))
            changes.append(Change("changed", *entry, keys, details))
    order = [*NAMED.values(), "setting"]
    return sorted(changes, key=lambda change: order.index(change.what))


def entries_of(catalog: Catalog) -> dict[tuple[str, str], Any]:
    entries: dict[tuple[str, str], Any] = {}
    for section, value in catalog.config.model_dump(mode="json", exclude_unset=True).items():
        if section in NAMED:
            named = value if isinstance(value, dict) else {entry["name"]: entry for entry in value}
            entries |= {(NAMED[section], name): entry for name, entry in named.items()}
        elif section != "version":
            entries["setting", section] = value
    for name, files in catalog.bundle.sources.items():
        entries["tool", name]["source"] = files
    return entries


def _differences(old: Any, new: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _differences(old.get(key, ...), new.get(key, ...), f"{path}.{key}" if path else key)
    elif _written(old) != _written(new):
        yield path, old, new


def _shown(key: str, old: Any, new: Any) -> list[str]:
    if isinstance(old, str) and isinstance(new, str) and "\n" in old + new:
        return [f"{key}:", *list(unified_diff(old.splitlines(), new.splitlines(), n=1, lineterm=""))[2:]]
    return [f"{key or 'value'}: {_written(old)} -> {_written(new)}"]


def _written(value: Any) -> str:
    return "(not set)" if value is ... else json.dumps(value, ensure_ascii=False, sort_keys=True)
