"""Where each key and item of a file is, for messages."""

import json
import re

from dispatch.catalog.problems import Place

# For each key, or each position in a list: its line, and the same for what it holds.
Outline = dict[str, tuple[int, "Outline"]]

_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"(\s*+:)?|[][{}\n]|[^][{},\s]++')


def line_of(place: Place, outline: Outline) -> int:
    """The line of the longest part of `place` that the file has."""
    line = 1
    for part in map(str, place):
        if part not in outline:
            break
        line, outline = outline[part]
    return line


def json_outline(text: str) -> Outline:
    """Of text that is known to be JSON. The YAML parser would take far longer."""
    top: Outline = {}
    holders, line = [top], 1
    keyed: Outline | None = None  # for the value that follows a key
    for found in _JSON_TOKEN.finditer(text):
        token, holder = found[0], holders[-1]
        if found[1]:
            keyed = {}
            holder[json.loads(token.removesuffix(found[1]))] = (line, keyed)
        elif token in ("]", "}"):
            holders.pop()
        elif token != "\n":
            inner = holder.setdefault(str(len(holder)), (line, {}))[1] if keyed is None else keyed
            keyed = None
            if token in ("[", "{"):
                holders.append(inner)
        line += token.count("\n")
    return top["0"][1]
