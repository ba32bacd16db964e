"""Tool names that every provider accepts."""

import hashlib
import re

_PORTABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
# Anthropic's own tool for asynchronous results has this name, and refuses another.
WAIT_TOOL = "wait"


def portable_name(name: str) -> str:
    """The name itself if it will do. An alias depends on the name alone, so other tools never change it."""
    if _PORTABLE.fullmatch(name) and name != WAIT_TOOL:
        return name
    stem = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not re.match(r"[A-Za-z_]", stem):
        stem = f"_{stem}"
    return f"{stem[:55]}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"
