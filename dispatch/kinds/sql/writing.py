"""Running a write in an open transaction, and finding every row that it changed.

The server counts the rows that a transaction writes in each table, whatever wrote them. Rows are then read
twice: here, and by a witness that still sees the database as it was. They must add up to those counts.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import psycopg
from psycopg.sql import Identifier

from dispatch.kinds.previews import Declined
from dispatch.kinds.results import KEPT_BYTES
from dispatch.kinds.sql.connections import Connection, not_set_up
from dispatch.kinds.sql.reach import foreign_table
from dispatch.kinds.sql.reading import row_of
from dispatch.kinds.sql.statements import Statement
from dispatch.kinds.sql.tables import Allowed, Table
from dispatch.values.rows import Row

MOST_BYTES = 64 * 1024**2
# A subtransaction's id follows its parent's, by no more than this.
_LATER_IDS = 2**24
_STOP = "secondkey: too many rows"
# In RETURNING, it stops a runaway statement at the first row too many, before it has locked the rest.
_COUNTER = f"""CAST(CASE WHEN set_config(
    'secondkey.rows', (current_setting('secondkey.rows')::int + 1)::text, true
)::int > {{}} THEN '{_STOP}' ELSE '0' END AS int)"""
_BEGIN = "SELECT current_setting('track_counts')::bool, set_config('secondkey.rows', '0', true)"
_COUNTS = """
    SELECT oid::regclass, inserted, updated, deleted
    FROM pg_class, pg_stat_get_xact_tuples_inserted(oid) inserted,
        pg_stat_get_xact_tuples_updated(oid) updated, pg_stat_get_xact_tuples_deleted(oid) deleted
    WHERE relkind IN ('r', 'm') AND inserted + updated + deleted > 0
"""
_FOREIGN = """
    SELECT relation::regclass FROM pg_locks JOIN pg_foreign_table ON ftrelid = relation
    WHERE pid = pg_backend_pid() AND mode <> 'AccessShareLock'
"""

Versions = dict[tuple[int, str], Row]  # by where each lies, which every write changes


@dataclass
class Counts:
    inserted: int = 0
    updated: int = 0
    deleted: int = 0

    def are_exactly(self, old: Versions, new: Versions) -> bool:
        return (len(old), len(new)) == (self.deleted + self.updated, self.inserted + self.updated)


@dataclass
class Write:
    connection: Connection
    witness: Connection
    allowed: Allowed
    max_rows: int
    # For each table, its rows as they were and as they are.
    rows: dict[Table, tuple[list[Row], list[Row]]] = field(default_factory=dict)
    counts: dict[Table, Counts] = field(default_factory=dict)
    returned: list[dict[str, Any]] = field(default_factory=list)
    is_cut: bool = False  # not all that it returned was kept
    _bytes: int = 0

    def run(self, statement: Statement, values: Sequence[Any]) -> None:
        targets = {name: self.allowed.table(name.quoted) for name in statement.targets}
        if not self.connection.rows(_BEGIN)[0][0]:
            raise not_set_up("its database has track_counts off, so it cannot say what a statement touched")
        # A pooled session may still hold the counts of earlier transactions.
        earlier = {name: counts for name, *counts in self.connection.rows(_COUNTS)}
        target = targets.get(statement.target) if statement.target else None
        # Some rules forbid RETURNING, and so does MERGE before PostgreSQL 17.
        keyed = None if not target or target.has_rules or statement.verb == "MERGE" else target
        keys = self._execute(statement, values, keyed)
        self.connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
        self.counts = self._counts(earlier)
        for table, counts in self.counts.items():
            old, new = self._changed(table, keys if table is keyed else [])
            if not counts.are_exactly(old, new):
                old, new = self._search(table, counts)
            self.rows[table] = list(old.values()), list(new.values())

    def _execute(self, statement: Statement, values: Sequence[Any], keyed: Table | None) -> list[Row]:
        """Gives the keys of the rows that it wrote to its own target."""
        text, added = statement.text, []
        if keyed:
            added = [Identifier(statement.alias, column.name).as_string() for column in keyed.key]
            added.append(_COUNTER.format(self.max_rows))
            text += (", " if statement.returns else " RETURNING ") + ", ".join(added)
        elif statement.verb != "SELECT" and not statement.returns:
            with self.connection.metered():
                psycopg.RawCursor(self.connection).execute(text, values, binary=True)  # the same protocol
            return []
        keys, size = [], 0
        try:
            for names, row in self.connection.stream(text, values):
                own = len(row) - len(added)
                if keyed:
                    keys.append(row[own:-1])
                size += len(str(row[:own])) if own else 0
                self.is_cut = size > KEPT_BYTES or len(self.returned) == self.max_rows
                if own and not self.is_cut:
                    self.returned.append(row_of(list(zip(names, row[:own], strict=False))))
        except psycopg.errors.InvalidTextRepresentation as error:
            if _STOP in str(error):
                raise self._too_many() from None
            raise
        return keys

    def _counts(self, earlier: dict[str, list[int]]) -> dict[Table, Counts]:
        for (name,) in self.connection.rows(_FOREIGN):
            raise foreign_table(name)
        found: dict[Table, Counts] = {}
        for name, *now in self.connection.rows(_COUNTS):
            inserted, updated, deleted = (a - b for a, b in zip(now, earlier.get(name, [0] * 3), strict=True))
            if inserted or updated or deleted:
                counts = found.setdefault(self.allowed.table(name), Counts())
                counts.inserted += inserted
                counts.updated += updated
                counts.deleted += deleted
        if sum(sum(vars(counts).values()) for counts in found.values()) > self.max_rows:
            raise self._too_many()
        return found

    def _search(self, table: Table, counts: Counts) -> tuple[Versions, Versions]:
        """For what a cascade, a trigger or a CTE wrote. No index helps, so it scans the table."""
        [(own,)] = self.connection.rows("SELECT pg_current_xact_id()::xid")
        query = f"SELECT {_listed(column.name for column in table.key)} FROM {table.source} t WHERE "
        since = f"BETWEEN age($1::xid)::bigint - {_LATER_IDS} AND age($1::xid)"
        keys = self.connection.rows(f"{query} age(t.xmin) {since}", own)
        keys += self.witness.rows(f"{query} age(t.xmax) {since}", own)
        old, new = self._changed(table, keys)
        # A row that was written twice is counted twice. But so is one that row security hides.
        adds_up = len(new) - len(old) == counts.inserted - counts.deleted and not table.hides_rows
        if not (adds_up or counts.are_exactly(old, new)):
            message = f"The statement writes rows of {table.label} that cannot be read back for review."
            raise Declined("tool", "rows_not_shown", message)
        return old, new

    def _changed(self, table: Table, keys: list[Row]) -> tuple[Versions, Versions]:
        if not keys:
            return {}, {}
        old, new = (self._read(each, table, json.dumps(keys)) for each in (self.witness, self.connection))
        return {at: row for at, row in old.items() if at not in new}, {
            at: row for at, row in new.items() if at not in old
        }

    def _read(self, connection: Connection, table: Table, keys: str) -> Versions:
        typed = ", ".join(f"(wanted.value ->> {at})::{column.type}" for at, column in enumerate(table.key))
        rows = f"""FROM {table.source} t WHERE ({_listed(column.name for column in table.key)})
            IN (SELECT {typed} FROM json_array_elements($1::json) wanted)"""
        self._bytes += connection.rows(f"SELECT coalesce(sum(octet_length(ROW(t.*)::text)), 0) {rows}", keys)[
            0
        ][0]
        if self._bytes > MOST_BYTES:
            message = (
                f"The rows that would change hold over {MOST_BYTES // 1024**2} MB. Change fewer at a time."
            )
            raise Declined("tool", "too_many_rows", message)
        columns = _listed(["tableoid", "ctid", *(column.name for column in table.columns)])
        return {(oid, at): row for oid, at, *row in connection.rows(f"SELECT {columns} {rows}", keys)}

    def _too_many(self) -> Declined:
        message = (
            f"The statement would change more than {self.max_rows:,} rows (max_rows). Change fewer at a time."
        )
        return Declined("tool", "too_many_rows", message)


def _listed(columns: Iterable[str]) -> str:
    return ", ".join(Identifier("t", name).as_string() for name in columns)
