"""What an edit would do to its files, and the hash that says whether they are still the same."""

import json
from collections.abc import Callable
from hashlib import file_digest, sha256
from pathlib import Path
from typing import NamedTuple

from secondkey_hook.hosts import Json
from secondkey_hook.searches import is_secret

LARGEST_FILE, LONGEST_SIDE = 4_000_000, 400_000
CONTEXT_LINES = 3
GAP = "[{:,} unchanged lines are left out]\n"


class Unforeseen(Exception):
    """The agent may find a way to make this change, but its result cannot be worked out here."""


class Change(NamedTuple):
    path: str
    apply: Callable[[str | None], str | None]  # from the old text to the new. None: there is no file
    is_move: bool = False  # it starts from the text that the change before it deleted


def unforeseen(text: str | None) -> str:
    raise Unforeseen


def replaced(edits: list[Json], text: str | None) -> str | None:
    for edit in edits:
        old, new = edit["old"], edit["new"]
        if text and old not in text and "\r\n" in text:
            old, new = old.replace("\n", "\r\n"), new.replace("\n", "\r\n")
        if not (text or old):
            text = new
        elif text and old and (text.count(old) == 1 or (edit["all"] and old in text)):
            text = text.replace(old, new)
        else:
            raise Unforeseen
    return text


def version_of(paths: list[str]) -> str:
    """For one file, what `sha256sum` gives."""
    hashes = [_hash_of(Path(path)) for path in paths]
    return hashes[0] if len(set(hashes)) == 1 else sha256(json.dumps(hashes).encode()).hexdigest()


def preview_of(changes: list[Change], paths: list[str], workspace: list[str]) -> Json:
    preview: Json = {"id": changes[0].path, "version": version_of(paths)}
    names = {change.path: _short(change.path, workspace) for change in changes}
    what = next(iter(names.values())) if len(names) == 1 else f"{len(names)} files"
    try:
        before = {path: _text_of(Path(path)) for path in names}
        after, last = dict(before), None
        for change in changes:
            last, after[change.path] = (
                after[change.path],
                change.apply(last if change.is_move else after[change.path]),
            )
    except Unforeseen:
        return preview | {"summary": f"Change {what}, with no diff"}
    shown = {
        "text" if len(names) == 1 else names[path]: _abridged(before[path], after[path]) for path in names
    }
    sides = [{name: pair[side] for name, pair in shown.items() if pair[side] is not None} for side in (0, 1)]
    if any(len(json.dumps(side)) > LONGEST_SIDE for side in sides):
        return preview | {"summary": f"Change {what}, with a diff too large to show"}
    verb = "Create" if not sides[0] else "Delete" if not sides[1] else "Edit"
    return preview | {"summary": f"{verb} {what}", "before": sides[0], "after": sides[1]}


def _hash_of(path: Path) -> str:
    if not path.is_file():  # opening a pipe would never return
        return "not a file" if path.exists() else "absent"
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()


def _text_of(path: Path) -> str | None:
    if not path.exists():
        return None
    # What a file of secrets holds now must not reach reviewers or the log.
    if not path.is_file() or path.stat().st_size > LARGEST_FILE or is_secret(str(path)):
        raise Unforeseen
    if b"\0" in (data := path.read_bytes()):
        raise Unforeseen
    return data.decode(errors="replace")


def _short(path: str, workspace: list[str]) -> str:
    is_inside = len(workspace) == 1 and Path(path).is_relative_to(workspace[0])
    return str(Path(path).relative_to(workspace[0])) if is_inside else path


def _abridged(before: str | None, after: str | None) -> tuple[str | None, str | None]:
    """Without the lines that the two begin and end with, so that little of a file leaves the machine."""
    if before is None or after is None:
        return before, after
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    head, tail = (count - CONTEXT_LINES if count > CONTEXT_LINES + 1 else 0 for count in (head, tail))

    def cut(lines: list[str]) -> str:
        kept = "".join(lines[head : len(lines) - tail])
        return GAP.format(head) * bool(head) + kept + GAP.format(tail) * bool(tail)

    return cut(old), cut(new)


def _shared(old: list[str], new: list[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))
