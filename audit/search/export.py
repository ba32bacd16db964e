"""Exports, as streams of text. Each is an event, written before its first row leaves."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, tzinfo
from typing import Any

from django.db import transaction

from audit.events import EXPORTED, Exported
from audit.log import record
from audit.models import write_json
from audit.search import finder, terms
from audit.search.plan import plan
from secondkey_common.errors import Malformed

MEDIA_TYPES = {"jsonl": "application/jsonl", "csv": "text/csv; charset=utf-8"}
_COLUMNS = {
    terms.CALLS: finder.CALL_COLUMNS,
    terms.EVENTS: ["at", "kind", "actor", "call", "payload", "erased", "position"],
}
# Where a spreadsheet could start a cell, and then a formula: some split on ; or tab, whatever the quoting.
_FORMULA = re.compile(r"""(?:^|(?<=[;\t\r\n]))(?=[\s"\u200b-\u200f\ufeff]{0,64}[=+\-@＝＋－＠])|^(?=[\s'])""")  # noqa: RUF001
_LINE_BREAKS = {"\x85": "\\u0085", "\u2028": "\\u2028", "\u2029": "\\u2029"}

Chunk = tuple[int, str]  # how many rows, and their text


def export(
    tenant: str, query: str, what: str, format: str, *, actor: str, zone: tzinfo = UTC
) -> Iterator[Chunk]:
    if format not in MEDIA_TYPES:
        raise Malformed(f"format must be {' or '.join(MEDIA_TYPES)}.")
    batches = finder.batches(plan(tenant, query, what, zone=zone))
    asked = Exported(what=what, format=format, query=query)
    if zone is not UTC:
        asked["zone"] = str(zone)
    with transaction.atomic():
        record(EXPORTED, tenant, actor, asked)
    if format == "jsonl":
        return ((len(batch), json_lines(batch)) for batch in batches)
    return _as_csv(_COLUMNS[what], batches)


def json_lines(items: Iterable[finder.Item]) -> str:
    text = "".join(write_json(item) + "\n" for item in items)
    for character, escape in _LINE_BREAKS.items():  # some readers end a line at these
        text = text.replace(character, escape)
    return text


def cell(value: Any) -> str | float:
    """Text that a spreadsheet would take for a formula gets an apostrophe, which makes it text."""
    if type(value) is str:
        text = value
    elif value is None:
        return ""
    elif type(value) in (int, float):
        return value  # type: ignore[no-any-return]
    else:
        text = write_json(value)
    starts_plainly = not text or text[0].isalnum() or text[0] in "{["
    return text if starts_plainly and ";" not in text and text.isprintable() else _FORMULA.sub("'", text)


def _as_csv(columns: Sequence[str], batches: Iterable[list[finder.Item]]) -> Iterator[Chunk]:
    yield 0, "\ufeff" + ",".join(columns) + "\r\n"  # without the mark, Excel does not read it as UTF-8
    for batch in batches:
        text = io.StringIO()
        csv.writer(text).writerows([cell(item[name]) for name in columns] for item in batch)
        yield len(batch), text.getvalue()
