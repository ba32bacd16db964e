"""Names of tools and of arguments that every provider accepts."""

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from dispatch.values.paths import Path, spell
from dispatch.values.strict import StrictError

_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
_PORTABLE_FIELD = re.compile(r"[A-Za-z0-9_.-]{1,64}")
# Anthropic's own tool for asynchronous results has this name, and refuses another.
WAIT_TOOL = "wait"


def portable_name(name: str) -> str:
    """The name itself if it will do. An alias depends on the name alone, so other tools never change it."""
    return name if _PORTABLE.fullmatch(name) and name != WAIT_TOOL else _alias(name)


def field_aliases(names: set[str]) -> dict[str, str]:
    """An alias for each of one schema's fields that needs one. None is another field's own name."""
    aliases = {}
    for name in sorted(names):
        if not _PORTABLE_FIELD.fullmatch(name):
            alias = _alias(name)
            while alias in names:
                alias = _alias(alias)
            aliases[name] = alias
    return aliases


def renamed(value: Any, names: Mapping[str, str], path: Path = ()) -> Any:
    """A copy with its keys renamed at every depth. StrictError if one key is there under both names."""
    if isinstance(value, list):
        return [renamed(item, names, (*path, index)) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    for key in value:
        if key in names and names[key] in value:
            raise StrictError(f"{spell((*path, key))}: it is also given under its other name; send it once")
    return {names.get(key, key): renamed(child, names, (*path, key)) for key, child in value.items()}


def _alias(name: str) -> str:
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", stem):
        stem = f"_{stem}"
    return f"{stem[:55]}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def words_in(name: str) -> list[str]:
    """Of read_file, read-file or readFile."""
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+", name)]
