"""JSON with comments, which Gemini CLI allows in its settings."""

import json
import re
from typing import Any

_STRING_OR_COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|//[^\r\n]*|/\*.*?\*/', re.DOTALL)
_GAP = re.compile(r"[\s,:]*")


def blanked(text: str) -> str:
    """With spaces for its comments, so that all else keeps its place."""
    return _STRING_OR_COMMENT.sub(lambda found: found[1] or re.sub(r"\S", " ", found[0]), text)


def rewritten(text: str, value: Any, indent: str) -> str:
    """The text of `value`, with every comment of `text`, and all that has not changed as it was written."""
    bare = blanked(text)
    start, end = bare.index("{"), bare.rindex("}") + 1
    return text[:start] + _merged(text[start:end], value, indent, "\n") + text[end:]


def _merged(text: str, new: Any, indent: str, margin: str) -> str:
    bare, read = blanked(text), json.JSONDecoder().raw_decode
    old, inner = json.loads(bare), margin + indent
    if old == new:
        return text
    if type(old) is not type(new) or not isinstance(new, dict | list):
        return json.dumps(new, ensure_ascii=False)
    left, at, comments = new.copy(), 1, ""
    members: list[str] = []  # each with the comments and blanks before it
    while (start := _after_gap(bare, at)) < len(bare) - 1:
        gap = "".join(text[place] for place in range(at, start) if bare[place] != ",")
        first, at = read(bare, start)
        member = ""
        if isinstance(left, dict):
            at = read(bare, begin := _after_gap(bare, at))[1]
            if first in left:
                member = text[start:begin] + _merged(text[begin:at], left.pop(first), indent, inner)
        elif first in left:
            left.remove(first)
            member = text[start:at]
        members += [comments + gap + member] if member else []
        comments = "" if member else comments + gap.rstrip()
    tail = text[at:-1]
    comments += tail.rstrip()
    if left:
        added = json.dumps(left, indent=indent, ensure_ascii=False)[1:-2]
        members.append(comments + added.replace("\n", margin))
        comments = ""
    return text[0] + ",".join(members) + comments + tail[len(tail.rstrip()) :] + text[-1]


def _after_gap(bare: str, at: int) -> int:
    found = _GAP.match(bare, at)
    return found.end() if found else at
