"""Whether a read's error says that what was asked for does not exist. MCP has no code for it.

Any other error may hide something that the write would destroy, so only whole, known sentences count.
"""

import posixpath
import re
from typing import Any

from dispatch.values.names import words_in

_PREFIX = r"(?:(?:Error(?: (?:executing|calling) tool \S+)?|Failed to read file): )*"
_ABSENT = r"(?:(?:was )?not found|does not exist)"
LONGEST = 10_000


def says_missing(error: Any, reader: str, asked: dict[str, Any]) -> bool:
    names = [str(value) for value in asked.values() if type(value) in (str, int) and value != ""]
    if not isinstance(error, str) or not names or len(error) > LONGEST:
        return False
    # A server resolves a path before it opens it. The error must still be about that file, and not its own.
    endings = (re.sub(r"^(?:~/|\.\./|/)+", "", posixpath.normpath(name)) for name in names)
    path = rf"(?:[^\n]*/)?(?:{'|'.join(map(re.escape, endings))})"
    name = rf"""['"`]?(?:{"|".join(map(re.escape, names))})['"`]?"""
    # "Bucket not found" and "Tool not found" are about something else.
    thing = f"(?i:{'|'.join(map(re.escape, ['file', 'path', *words_in(reader)]))})"
    sentences = (
        rf"ENOENT: no such file or directory, \w+ '{path}'",  # Node
        rf"""\[Errno 2\] No such file or directory: ['"]{path}['"]""",  # Python
        rf"(?:open|l?stat) {path}: no such file or directory",  # Go
        rf"(?:{thing} {_ABSENT}|[Nn]o such {thing})(?:: {name})?",
        rf"{thing} {name} {_ABSENT}",
    )
    return bool(re.fullmatch(rf"{_PREFIX}(?:{'|'.join(sentences)})\.?", error.strip()))
