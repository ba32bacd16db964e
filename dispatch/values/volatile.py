"""`inspect.volatile`: the places in a request or a preview that may move between the vote and the effect."""

import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

Steps = tuple[str, ...]

DOCUMENTS = ("body", "before", "after")
PARTS = (*DOCUMENTS, "headers", "query", "summary", "link")


def checked(path: str) -> str:
    steps = _steps(path)
    if not steps or "" in steps:
        raise ValueError("write a path, like body.metadata.resourceVersion")
    if steps in (("url",), ("method",)):
        raise ValueError(
            "an approval always binds the method and the address; name a parameter as query.NAME"
        )
    if steps[0] not in ("summary", "link") and set(steps[steps[0] in PARTS :]) <= {"*"}:
        raise ValueError("that is all of it, which would leave nothing to approve; name a field")
    return path


def without(paths: Iterable[str], whole: Mapping[str, Any]) -> dict[str, Any]:
    """A request or a preview, less those places. A path that names no part is in all DOCUMENTS."""
    parts = dict(whole)
    for steps in map(_steps, paths):
        for part, *rest in [steps] if steps[0] in PARTS else [(name, *steps) for name in DOCUMENTS]:
            if part == "query" and "url" in parts:
                parts = parts | {"url": _without_parameter(parts["url"], ".".join(rest))}
            elif part == "headers" and part in parts:
                unwanted = ".".join(rest).lower()
                parts = parts | {part: {k: v for k, v in parts[part].items() if k.lower() != unwanted}}
            else:
                parts = without_path(parts, (part, *rest))
    return parts


def _steps(path: str) -> Steps:
    dotted = re.sub(r"\[([0-9]+|\*)\]", r".\1", path)
    return tuple(re.sub(r"^(request|preview)\.", "", dotted).split(".")) if path else ()


def without_path(value: Any, steps: Steps) -> Any:
    step, rest = steps[0], steps[1:]
    if isinstance(value, list):  # an item keeps its place, so that the list's length is still bound
        return [
            item if step not in ("*", str(index)) else without_path(item, rest) if rest else None
            for index, item in enumerate(value)
        ]
    if not isinstance(value, dict):
        return value
    return {
        key: without_path(item, rest) if step in ("*", key) else item
        for key, item in value.items()
        if rest or step not in ("*", key)
    }


def _without_parameter(url: str, name: str) -> str:
    address, _, query = url.partition("?")
    kept = [pair for pair in query.split("&") if pair and unquote(pair.partition("=")[0]) != name]
    return f"{address}?{'&'.join(kept)}"
