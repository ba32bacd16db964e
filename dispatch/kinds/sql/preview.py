"""From the rows that a write changed to what is shown and bound."""

import json
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from django.conf import settings

from accounts.vault import keyed_hash
from dispatch.catalog.kind import Inspection
from dispatch.kinds.sql.exemptions import Exemptions
from dispatch.kinds.sql.statements import Statement
from dispatch.kinds.sql.tables import Table
from dispatch.kinds.sql.writing import Write
from dispatch.values import rows
from dispatch.values.rows import ChangedTable, Row

# This many rows go in `before` and `after`, and so in events. The round itself keeps them all.
MOST_LOGGED = 100
VERBS = ("delete", "update", "insert")  # the gravest first

Pair = tuple[Row | None, Row | None]


def changed_tables(write: Write, statement: Statement, *, calls_listed: bool) -> list[ChangedTable]:
    """The same for any two runs that change the same rows in the same way."""
    targets = {name: write.allowed.table(name.quoted) for name in statement.targets}
    touched = {*write.rows, *targets.values()}
    has_other_code = calls_listed or any(table.has_rules for table in touched)
    triggers = [table.triggers for table in touched if table.triggers is not None]
    found = []
    for table in sorted(write.rows, key=lambda each: (each not in targets.values(), each.label)):
        clauses = [clause for clause in statement.assignments if targets[clause.table] is table]
        exemptions = Exemptions(write, table, clauses, triggers, has_other_code)
        if pairs := list(_pairs(table, *write.rows[table], exemptions)):
            columns, key = ([column.name for column in each] for each in (table.columns, table.key))
            found.append(ChangedTable(table.schema, table.name, columns, key, pairs))
    return found


def _pairs(table: Table, old: list[Row], new: list[Row], exemptions: Exemptions) -> Iterator[Pair]:
    """Deleted rows first, as they matter most. A row that is written but stays as it was is left out."""
    key_places = [table.columns.index(column) for column in table.key]
    key_of = itemgetter(*key_places)
    before, after = ({key_of(row): row for row in sorted(side, key=key_of)} for side in (old, new))
    deleted = [row for key, row in before.items() if key not in after]
    yield from ((row, None) for row in deleted)
    for key, row in before.items():
        if after.get(key, row) != row:
            yield row, exemptions.updated(row, after[key])
    inserted = exemptions.inserted([row for key, row in after.items() if key not in before], deleted)
    if any(isinstance(row[at], dict) for row in inserted for at in key_places):  # which gives no order
        inserted.sort(key=json.dumps)
    yield from ((None, row) for row in inserted)


def resource_of(tables: list[ChangedTable], statement: Statement) -> dict[str, Any]:
    """`verb` is the gravest thing that happens to a row, so that no CTE or upsert passes for less."""
    counts = _counts(tables)
    verbs = [verb.upper() for verb in VERBS if counts[verb]]
    return {
        "rows": counts.total(),
        "tables": [table.label for table in tables],
        "verb": verbs[0] if verbs else statement.verb,
        "inserted": counts["insert"],
        "updated": counts["update"],
        "deleted": counts["delete"],
    }


def version_of(text: str, database: str) -> str:
    """Keyed, since it is logged, and would otherwise let a redacted cell be guessed."""
    return keyed_hash("rows", database, text)


def inspection(tables: list[ChangedTable], statement: Statement, *, id: str, database: str) -> Inspection:
    text, count = rows.as_text(tables), MOST_LOGGED
    while True:
        logged = rows.window(tables, 0, count)
        before, after = rows.side(logged, 0), rows.side(logged, 1)
        if not count or len(json.dumps([before, after])) <= settings.MAX_PREVIEW_BYTES // 2:
            break
        count //= 2
    version, resource = version_of(text, database), resource_of(tables, statement)
    return Inspection(
        id,
        version,
        resource,
        _summary(tables),
        before or None,
        after or None,
        rows=rows.pack(text),
        sample={"bytes": len(text), "sha256": version} if resource["rows"] > count else None,
    )


def _summary(tables: list[ChangedTable]) -> str:
    counts = _counts(tables)
    amount = "1 row" if counts.total() == 1 else f"{counts.total():,} rows"
    where = f" in {', '.join(table.label for table in tables)}" if tables else ""
    if len(counts) == 1:
        return f"{amount} to {next(iter(counts))}{where}"
    parts = ", ".join(f"{counts[verb]:,} to {verb}" for verb in VERBS if counts[verb])
    return f"{amount} to change{where}" + (parts and f": {parts}")


def _counts(tables: list[ChangedTable]) -> Counter[str]:
    return sum((Counter(table.counts) for table in tables), Counter())
