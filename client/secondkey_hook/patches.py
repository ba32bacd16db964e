"""The `apply_patch` format, as changes to files."""

import re
from collections.abc import Callable
from functools import partial

from secondkey_hook.previews import Change, Unforeseen, unforeseen

_HEADER = re.compile(r"\*\*\* (Add File|Delete File|Update File|Move to): (.+)")
_END_OF_FILE = "*** End of File"
# Codex tries each in turn.
_LOOSENESS: tuple[Callable[[str], str], ...] = (str, str.rstrip, str.strip)


class NotAPatch(Exception):
    pass


def changes_of(patch: str) -> list[Change]:
    lines = [line.removesuffix("\r") for line in patch.strip().split("\n")]
    if (lines[0].strip(), lines[-1].strip()) != ("*** Begin Patch", "*** End Patch"):
        raise NotAPatch
    sections: list[tuple[str, str, list[str]]] = []
    for line in lines[1:-1]:
        if found := _HEADER.fullmatch(line.rstrip()):
            sections.append((found[1], found[2], []))
        elif not sections or (line.strip().startswith("*** ") and line.strip() != _END_OF_FILE):
            raise NotAPatch  # Codex may take it for a header, and so write to a file that is not listed
        else:
            sections[-1][2].append(line)
    changes: list[Change] = []
    for action, path, body in sections:
        if path != path.strip() or path.startswith("~") or (action == "Move to" and not changes):
            raise NotAPatch
        if action == "Move to":
            changes[-1] = Change(changes[-1].path, _deleted)
        apply = partial(_added if action == "Add File" else _updated, body)
        changes.append(Change(path, _deleted if action == "Delete File" else apply, action == "Move to"))
    if not changes:
        raise NotAPatch
    return changes


def _deleted(text: str | None) -> None:
    return None


def _added(body: list[str], text: str | None) -> str:
    return "".join(f"{line[1:]}\n" for line in body)


def _updated(body: list[str], text: str | None) -> str:
    if text is None:
        return unforeseen(text)
    lines, at = text.removesuffix("\n").split("\n") if text else [], 0
    for anchor, chunk in _chunks(body):
        if anchor:
            at = _find([anchor], lines, at) + 1
        is_last = _END_OF_FILE in chunk
        chunk = [line or " " for line in chunk if line != _END_OF_FILE]
        old, new = ([line[1:] for line in chunk if line[0] in marks] for marks in (" -", " +"))
        if old:
            at = _find(old, lines, max(len(lines) - len(old), at) if is_last else at)
            lines[at : at + len(old)] = new
            at += len(new)
        else:
            lines += new
    return "".join(f"{line}\n" for line in lines)


def _chunks(body: list[str]) -> list[tuple[str, list[str]]]:
    chunks: list[tuple[str, list[str]]] = [("", [])]
    for line in body:
        if line.startswith("@@"):
            chunks.append((line[3:], []))
        else:
            chunks[-1][1].append(line)
    return chunks


def _find(wanted: list[str], lines: list[str], start: int) -> int:
    for loosen in _LOOSENESS:
        text, sought = (
            "".join(f"\n{loosen(line)}" for line in each) + "\n" for each in (lines[start:], wanted)
        )
        if (found := text.find(sought)) >= 0:
            return start + text.count("\n", 0, found)
    raise Unforeseen
