"""Proposing an inspection for each of a server's writes that has a matching read. It goes by names."""

import json
import re
from dataclasses import dataclass
from typing import Any

from dispatch.kinds.mcp.pins import Definition, Pins, suggested_effect
from dispatch.values.names import words_in

Json = dict[str, Any]

READS = (["read", "text"], ["read"], ["get"])  # the best first
UPDATES, DELETES = ("update", "edit"), ("delete",)
CONTENTS = ("content", "contents", "text")
# These do not say what is deleted.
MANNERS = ("force", "confirm", "reason", "recursive")
# Shared by a read and an update, these say where a thing is. Any other may be its new value.
PLACES = ("namespace", "project", "workspace", "owner", "repo", "branch", "ref", "region")
_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Offer:
    name: str
    takes: dict[str, Json]
    needs: list[str]
    effect: str  # as its annotations suggest

    @classmethod
    def of(cls, definition: Definition) -> "Offer":
        schema = definition["inputSchema"]
        takes = {
            name: each if isinstance(each, dict) else {}
            for name, each in schema.get("properties", {}).items()
        }
        needs = [name for name in takes if name in schema.get("required", ())]
        return cls(definition["name"], takes, needs, suggested_effect(definition))


def inspections_for(pins: Pins) -> dict[str, Json]:
    """By the server's name for each write."""
    # A name goes into expressions and onto the reviewer's page, so only plain ones are used.
    plain = [
        offer
        for offer in map(Offer.of, pins.values())
        if all(map(_PLAIN.fullmatch, [offer.name.replace(".", "_"), *offer.takes]))
    ]
    readers = {tuple(words_in(offer.name)): offer for offer in plain if offer.effect != "write"}
    proposed = {write.name: _inspection(write, readers) for write in plain if write.effect != "read"}
    return {name: inspection for name, inspection in proposed.items() if inspection}


def _inspection(write: Offer, readers: dict[tuple[str, ...], Offer]) -> Json | None:
    words = words_in(write.name)
    at = next((at for at, word in enumerate(words) if word in ("write", *UPDATES, *DELETES)), None)
    if at is None:
        return None
    verb, thing = words[at], " ".join(words[at + 1 :] or words[:at])
    named = (readers.get((*words[:at], *read, *words[at + 1 :])) for read in READS)
    read = next((each for each in named if each and _reads_the_same(each, write)), None)
    if read is None:
        return None
    if thing == "file" and words_in(read.name)[at] == "read" and len(read.needs) == 1:
        return _of_a_file(verb, write, read)
    shared, others = (
        [name for name in write.takes if (name in read.takes) is wanted] for wanted in (True, False)
    )
    keys = ' + " " + '.join(_as_text(write, name) for name in read.needs)
    inspection = {"tool": read.name, "summary": f"{json.dumps(f'{verb.title()} {thing} ')} + {keys}"}
    if verb in DELETES and set(others) <= set(MANNERS):
        return inspection | {"before": "resource", "inferred": True}
    if verb in UPDATES and others and set(shared) <= {*read.needs, *PLACES}:
        fields = ", ".join(f"?{json.dumps(name)}: args[?{json.dumps(name)}]" for name in others)
        return inspection | {"after": f"{{{fields}}}", "inferred": True}
    return None


def _reads_the_same(read: Offer, write: Offer) -> bool:
    """get_comment(issue_id) does not read what update_comment(issue_id, comment_id) changes."""
    ids = {name for name in write.needs if words_in(name)[-1:] == ["id"]}
    kinds = [(read.takes[name].get("type"), write.takes.get(name, {}).get("type")) for name in read.needs]
    are_alike = all(ours == theirs and ours in ("string", "integer", "number") for ours, theirs in kinds)
    return bool(read.needs) and are_alike and ids <= set(read.needs) <= set(write.needs)


def _of_a_file(verb: str, write: Offer, read: Offer) -> Json | None:
    [key] = read.needs
    if write.takes[key]["type"] != "string":
        return None
    path, others = _argument(key), [name for name in write.takes if name != key]
    inspection: Json = {"tool": read.name, "text": True, "id": path}
    # A read with a default length gives a part of the file, and a write with a mode may append.
    is_whole = not any(
        type(each.get("default")) in (int, float) and each["default"] for each in read.takes.values()
    )
    if verb == "write":
        is_plain = is_whole and len(others) == 1 and others[0] in CONTENTS and others[0] in write.needs
        summary = f'(resource == null ? "Create " : "{"Overwrite" if is_plain else "Write to"} ") + {path}'
        inspection |= {"missing": "allow", "summary": summary}
        inspection |= {"after": _argument(others[0])} if is_plain else {}
    elif verb in DELETES:
        inspection |= {"summary": f'"Delete " + {path}', "before": "resource"}
    else:
        items = write.takes.get("edits", {}).get("items")
        fields = items.get("properties", ()) if isinstance(items, dict) and "edits" in write.needs else ()
        is_plain = is_whole and set(fields) == {"oldText", "newText"} and set(others) <= {"edits", "dryRun"}
        inspection |= {"summary": f'"Edit " + {path}', **({"edits": "args.edits"} if is_plain else {})}
    return inspection | {"inferred": True}


def _argument(name: str) -> str:
    return f"args.{name}" if re.fullmatch(r"\w*(path|id|name|contents?|text)", name) else f'args["{name}"]'


def _as_text(write: Offer, name: str) -> str:
    return _argument(name) if write.takes[name]["type"] == "string" else f"string({_argument(name)})"
