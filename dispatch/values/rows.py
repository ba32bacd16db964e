"""A preview that is rows of tables. It can be far larger than any other, so it is kept packed."""

import base64
import json
import zlib
from dataclasses import dataclass, replace
from typing import Any

# Each cell is null, a boolean, an integer, text, or {EXEMPT: why} for a value that is not bound.
Row = list[Any]
EXEMPT = "exempt"


@dataclass(frozen=True)
class ChangedTable:
    schema: str
    name: str
    columns: list[str]
    key: list[str]
    # Before and after. An inserted row has no before, and a deleted row no after.
    rows: list[tuple[Row | None, Row | None]]

    @property
    def label(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def counts(self) -> dict[str, int]:
        inserted = sum(before is None for before, _ in self.rows)
        deleted = sum(after is None for _, after in self.rows)
        return {"delete": deleted, "update": len(self.rows) - inserted - deleted, "insert": inserted}

    def named(self, row: Row) -> dict[str, Any]:
        return dict(zip(self.columns, row, strict=True))


def as_text(tables: list[ChangedTable]) -> str:
    return json.dumps([vars(table) for table in tables], separators=(",", ":"))


def pack(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode(), 1)).decode()


def unpack(packed: str) -> list[ChangedTable]:
    return [ChangedTable(**table) for table in json.loads(zlib.decompress(base64.b64decode(packed)))]


def window(tables: list[ChangedTable], start: int, count: int) -> list[ChangedTable]:
    """Every table, with those of its rows that fall in this stretch of the whole."""
    found = []
    for table in tables:
        found.append(replace(table, rows=table.rows[max(start, 0) : max(start + count, 0)]))
        start -= len(table.rows)
    return found


def side(tables: list[ChangedTable], which: int) -> dict[str, Any]:
    """The rows before (0) or after (1), nested so that `redact` can name schema.table.column."""
    nested: dict[str, Any] = {}
    for table in tables:
        rows = [row and table.named(row) for row in (pair[which] for pair in table.rows)]
        if table.rows:
            nested.setdefault(table.schema, {})[table.name] = rows if any(rows) else []
    return nested
