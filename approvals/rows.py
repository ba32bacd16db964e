"""A preview that is rows of tables, a page at a time. Only the rows that are shown are redacted."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple

from django.core.paginator import Page, Paginator

from approvals.diffs import Change
from dispatch.values.redaction import Redactor
from dispatch.values.rows import EXEMPT, ChangedTable, Row, window

PAGE = 100
EXEMPTIONS = {"now": "the time it runs", "default": "its default", "trigger": "set by a trigger"}

Pair = tuple[Row | None, Row | None]


class Cell(NamedTuple):
    before: Any
    after: Any
    kind: str  # added, removed, changed or same
    exempt: str


class ColumnView(NamedTuple):
    name: str
    is_key: bool
    updates: int  # how many rows it changes in, over all pages
    is_exempt: bool


@dataclass(frozen=True)
class TableView:
    label: str
    counts: dict[str, int]
    columns: list[ColumnView]
    rows: list[tuple[str, list[Cell]]]  # those on this page, each with its kind

    @property
    def updated(self) -> list[ColumnView]:
        return [column for column in self.columns if column.updates]

    @property
    def exempt(self) -> list[str]:
        return [column.name for column in self.columns if column.is_exempt]


class RowsView(NamedTuple):
    page: "Page[int]"
    tables: list[TableView]

    @property
    def numbers(self) -> list[str | int]:
        return list(self.page.paginator.get_elided_page_range(self.page.number, on_each_side=1, on_ends=1))


def view(tables: list[ChangedTable], redactor: Redactor, number: str) -> RowsView:
    page = Paginator(range(sum(len(table.rows) for table in tables)), PAGE).get_page(number)
    parts = window(tables, (page.number - 1) * PAGE, PAGE)
    return RowsView(page, [_table(*each, redactor) for each in zip(tables, parts, strict=True)])


def masked(table: ChangedTable, redactor: Redactor) -> ChangedTable:
    return replace(table, rows=[_masked(table, pair, redactor) for pair in table.rows])


def masks(
    tables: list[ChangedTable], fields: Sequence[str], redactor: Redactor, least: Redactor
) -> Iterator[bool]:
    """For each row in which `redactor` hides more than `least`: whether that is its key, or a change."""
    words = {word.lower() for field in fields for word in re.findall(r"\w+", field)[-1:]}
    for table in tables if fields else ():
        shapes, keys = set(), {table.columns.index(name) for name in table.key}
        for pair in table.rows:
            # Rows that change alike are masked alike, unless a value itself holds a field's name.
            changed = _changed(pair)
            text = "\0".join(cell for row in pair for cell in row or () if isinstance(cell, str)).lower()
            if changed in shapes and not any(word in text for word in words):
                continue
            shapes.add(changed)
            sides = zip(_masked(table, pair, redactor), _masked(table, pair, least), strict=True)
            if hidden := {at for one, other in sides if one and other for at in _changed((one, other))}:
                yield not hidden.isdisjoint({*keys, *changed})


def differences(
    earlier: list[ChangedTable], later: list[ChangedTable], redactor: Redactor
) -> tuple[list[Change], int]:
    """How one round's rows differ from the last's, for the first that do, and how many more do."""
    old, new = _by_identity(earlier), _by_identity(later)
    moved = [
        identity for identity in new | old if old.get(identity, (0, 0))[1] != new.get(identity, (0, 0))[1]
    ]
    changes: list[Change] = []
    for identity in islice(moved, PAGE):
        table, pair = new.get(identity) or old[identity]
        shown = _masked(table, pair, redactor)
        cells = table.named(shown[0] or shown[1] or [])
        key = [f"{name} = {cells[name]}" for name in table.key if not isinstance(cells[name], dict)]
        label = f"{table.label} ({', '.join(key) or 'a new row'})"
        if identity not in old:
            changes.append(Change("added", f"{label} now changes too", after=_told(table, pair, shown)))
        elif identity not in new:
            changes.append(Change("removed", f"{label} no longer changes", before=_told(table, pair, shown)))
        else:
            was = old[identity][1]
            changes += _moved(label, table, was, _masked(table, was, redactor), pair, shown)
    return changes, max(len(moved) - PAGE, 0)


def _changed(pair: Pair) -> tuple[int, ...]:
    before, after = pair
    if before is None or after is None:
        return tuple(range(len(before or after or ())))
    return tuple(at for at, cell in enumerate(before) if cell != after[at])


def _kind(pair: Pair) -> str:
    return "added" if pair[0] is None else "removed" if pair[1] is None else "changed"


def _masked(table: ChangedTable, pair: Pair, redactor: Redactor) -> Pair:
    def of(row: Row | None) -> Row | None:
        if row is None:
            return None
        shown = redactor.value({table.schema: {table.name: table.named(row)}})
        for _ in range(2):  # by place, since a name may have been scrubbed; and a whole table may be hidden
            shown = next(iter(shown.values())) if isinstance(shown, dict) else shown
        return list(shown.values()) if isinstance(shown, dict) else [shown] * len(row)

    return of(pair[0]), of(pair[1])


def _table(table: ChangedTable, part: ChangedTable, redactor: Redactor) -> TableView:
    updates = Counter(at for pair in table.rows if all(pair) for at in _changed(pair))
    exempt = {at for _, after in table.rows for at, cell in enumerate(after or ()) if isinstance(cell, dict)}
    columns = [
        ColumnView(name, name in table.key, updates[at], at in exempt)
        for at, name in enumerate(table.columns)
    ]
    # What changes comes next to the key, where a narrow screen shows it.
    order = sorted(
        range(len(columns)), key=lambda at: (not columns[at].is_key, at in exempt, not updates[at])
    )
    rows = []
    for pair in part.rows:
        kind, changed = _kind(pair), _changed(pair)
        before, after = _masked(table, pair, redactor)
        cells = [
            Cell(
                before and before[at], after and after[at], kind if at in changed else "same", _why(pair, at)
            )
            for at in order
        ]
        rows.append((kind, cells))
    return TableView(table.label, table.counts, [columns[at] for at in order], rows)


def _why(pair: Pair, at: int) -> str:
    cell = pair[1] and pair[1][at]
    return EXEMPTIONS[cell[EXEMPT]] if isinstance(cell, dict) else ""


def _by_identity(tables: list[ChangedTable]) -> dict[tuple[Any, ...], tuple[ChangedTable, Pair]]:
    """A row is known by its key. One whose key is yet to be made is known by all that it holds."""
    found = {}
    for table in tables:
        keys, columns = [table.columns.index(name) for name in table.key], tuple(table.columns)
        copies: Counter[str] = Counter()
        for pair in table.rows:
            row = pair[0] or pair[1] or []
            key = [row[at] for at in keys]
            name = json.dumps(row if any(isinstance(cell, dict) for cell in key) else key)
            copies[name] += 1
            found[table.label, columns, _kind(pair), name, copies[name]] = table, pair
    return found


def _told(table: ChangedTable, pair: Pair, shown: Pair) -> dict[str, Any]:
    bound = [at for at in _changed(pair) if not _why(pair, at)]
    sides = zip(("delete", "insert") if None in pair else ("before", "after"), shown, strict=True)
    return {name: {table.columns[at]: row[at] for at in bound} for name, row in sides if row}


def _moved(
    label: str, table: ChangedTable, was: Pair, was_shown: Pair, now: Pair, now_shown: Pair
) -> Iterator[Change]:
    changed = {*_changed(was), *_changed(now)} if all(now) else set()
    for which, name in enumerate(("before", "after")):
        old, new = was_shown[which], now_shown[which]
        for at in _changed((was[which], now[which])) if old and new else ():
            if at in changed or which == 0 or not all(now):  # a column that it leaves alone is told once
                path = f"{label} {table.columns[at]}" + (f", {name}" if at in changed else "")
                yield Change("changed", path, old and old[at], new and new[at])
