"""Proposing `sensitive` marks for an imported tool, from its arguments' names and formats."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from dispatch.catalog.schema.tools import Mark
from dispatch.configuring.importers.openapi.effects import words_of
from dispatch.values.paths import Path
from dispatch.values.schemas import InputSchema

MOST_MARKS, DEEPEST, MOST_FIELDS = 30, 3, 400
_LINK_FORMATS = {"uri", "url", "iri", "hostname", "idn-hostname", "ipv4", "ipv6"}
_MAIL_FORMATS = {"email", "idn-email"}


def _ending(names: str) -> re.Pattern[str]:
    return re.compile(rf"(?:^| )(?:{names.replace(' ', '|').replace('_', ' ')})(?:e?s)?$")


_LINK = _ending("url uri href link webhook hostname")
_RECIPIENT = _ending(
    "cc bcc recipient email email_address phone phone_number iban account_number payee beneficiary "
    "destination channel channel_id chat_id participant attendee invitee assignee collaborator"
)
_TO = re.compile(r"(?:(?:reply|send|forward) )?to(?: address(?:es)?| number| account| id)?")
_TEXT = _ending("body text message content comment description subject html markdown note title")
_IDENTIFIER = _ending("id sid uuid name path key number")
_COMMITS = {
    "delete",
    "remove",
    "destroy",
    "purge",
    "drop",
    "cancel",
    "revoke",
    "terminate",
    "book",
    "reserve",
}


def marks_for(name: str, schema: InputSchema, *, is_write: bool, deletes: bool = False) -> dict[str, Mark]:
    """A read's only destination is an address that it fetches."""
    commits = is_write and (deletes or not _COMMITS.isdisjoint(words_of(name)))
    required = {each for part in schema.parts for each in part.get("required", ())} if commits else set()
    marks: dict[str, Mark] = {}
    for path, parts in islice(_fields(schema), MOST_FIELDS):
        keys = [step for step in path if isinstance(step, str)]
        is_text = any(_may_be(part, "string") for part in parts)
        words, formats = " ".join(words_of(keys[-1])), {str(part.get("format")) for part in parts}
        if any("enum" in part or "const" in part for part in parts) or formats & {"date", "date-time"}:
            continue
        is_recipient = formats & _MAIL_FORMATS or _RECIPIENT.search(words) or _TO.fullmatch(words)
        is_scalar = is_text or any(_may_be(part, "integer") for part in parts)
        if is_text and (formats & _LINK_FORMATS or _LINK.search(words) or (is_write and is_recipient)):
            marks[".".join(keys)] = "destination"
        elif is_write and is_text and _TEXT.search(words):
            marks[".".join(keys)] = "text"
        elif is_scalar and len(keys) == 1 and keys[0] in required and (deletes or _IDENTIFIER.search(words)):
            marks[keys[0]] = "commitment"
        elif is_write and is_text and words in ("password", "new password"):
            marks[".".join(keys)] = "commitment"
    return dict(islice(marks.items(), MOST_MARKS))


def _fields(schema: InputSchema) -> Iterator[tuple[Path, list[dict[str, Any]]]]:
    """The shallowest first. A list stands for its items."""
    level: list[tuple[Path, list[dict[str, Any]]]] = [((), schema.parts)]
    for _ in range(DEEPEST):
        outer, level = level, []
        for path, parts in outer:
            for name in dict.fromkeys(name for part in parts for name in part.get("properties", ())):
                at: Path = (*path, name)
                inner = schema.at(at) if re.fullmatch(r"[A-Za-z_][\w-]*", name) else []
                if any(_may_be(part, "array") for part in inner):
                    inner += schema.at(at := (*at, 0))
                level.append((at, inner))
                yield at, inner


def _may_be(schema: dict[str, Any], name: str) -> bool:
    types = schema.get("type")
    return name in (types if isinstance(types, list) else [types])
