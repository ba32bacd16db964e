"""The values that cannot be the same in a trial and in the real run, and so are not bound."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from itertools import zip_longest

import psycopg

from dispatch.kinds.sql.statements import Assignments, Way
from dispatch.kinds.sql.tables import Column, Table
from dispatch.kinds.sql.writing import Write
from dispatch.values.rows import EXEMPT, Row
from secondkey_common.caching import cached_property

Exempt = dict[int, str]  # by a column's place: `now`, `default` or `trigger`

_WAS_DRAWN_FROM = "SELECT 1 FROM pg_locks WHERE pid = pg_backend_pid() AND relation = $1::oid"


class Exemptions:
    """For one table. Each clause that assigns a column must leave it exempt.

    `triggers` is the source of each that may have fired. If there was other code, one must name the column.
    """

    def __init__(
        self,
        write: Write,
        table: Table,
        clauses: list[Assignments],
        triggers: list[str],
        has_other_code: bool,
    ) -> None:
        self._write, self._table, self._triggers, self._has_other_code = (
            write,
            table,
            triggers,
            has_other_code,
        )
        self._inserts = [_ways(table, clause) for clause in clauses if clause.inserts]
        self._updates = [_ways(table, clause) for clause in clauses if not clause.inserts]

    def updated(self, before: Row, after: Row) -> Row:
        """A value that stays as it was is bound like any other."""
        return _without({at: why for at, why in self._on_update.items() if before[at] != after[at]}, after)

    def inserted(self, rows: list[Row], deleted: list[Row]) -> list[Row]:
        if not rows:
            return []
        exempt = self._exempt(self._inserted_by(column, at, rows) for at, column in self._columns)
        # These may be old rows under new keys, in which only what the update left exempt can be.
        if deleted and (self._write.counts[self._table].updated or self._table.is_partitioned):
            exempt = {at: why for at, why in self._on_update.items() if at in exempt or not self._inserts}
            old = {at: {row[at] for row in deleted} for at in exempt}
            return [
                _without({at: why for at, why in exempt.items() if row[at] not in old[at]}, row)
                for row in rows
            ]
        return [_without(exempt, row) for row in rows]

    @property
    def _columns(self) -> Iterable[tuple[int, Column]]:
        return enumerate(self._table.columns)

    @cached_property
    def _on_update(self) -> Exempt:
        def ways_of(column: Column) -> set[Way]:
            ways = _union(each.get(column.name, set()) for each in self._updates)
            return ways - {"excluded"} | self._given(column) if "excluded" in ways else ways

        return self._exempt(map(ways_of, self._table.columns))

    def _given(self, column: Column) -> set[Way]:
        return _union(each.get(column.name, {"default"}) for each in self._inserts)

    def _inserted_by(self, column: Column, at: int, rows: list[Row]) -> set[Way]:
        if self._inserts or not column.has_moving_default:
            return self._given(column)
        # A trigger or a function inserted them, so the server is asked whether it used the default.
        connection, is_default = self._write.connection, not column.steady_default
        if column.sequence:
            is_default = bool(connection.rows(_WAS_DRAWN_FROM, column.sequence))
        elif column.steady_default:
            with suppress(psycopg.DataError, psycopg.ProgrammingError), connection.transaction():
                [(value,)] = connection.rows(f"SELECT CAST(({column.steady_default}) AS {column.type})")
                is_default = all(row[at] == value for row in rows)
        return {"default"} if is_default else set()

    def _exempt(self, ways: Iterable[set[Way]]) -> Exempt:
        whys = (self._why(*each) for each in zip(self._table.columns, ways, strict=True))
        return {at: why for at, why in enumerate(whys) if why}

    def _why(self, column: Column, ways: set[Way]) -> str:
        if ways == {"now"}:
            return "now"
        if "default" in ways and ways <= {"now", "default"} and column.has_moving_default:
            return "default"
        name = column.name.lower()
        has_trigger = any(not self._has_other_code or name in source.lower() for source in self._triggers)
        return "trigger" if column.is_timestamp and has_trigger and ways <= {"default"} else ""


def _without(exempt: Exempt, row: Row) -> Row:
    """A null is bound like any other value."""
    shown = list(row)
    for at, why in exempt.items():
        if row[at] is not None:
            shown[at] = {EXEMPT: why}
    return shown


def _ways(table: Table, clause: Assignments) -> dict[str, set[Way]]:
    width = None if clause.ways is None else len(clause.ways)
    names = clause.columns or [column.name for column in table.columns][:width]
    found: dict[str, set[Way]] = defaultdict(set)
    for name, ways in zip_longest(names, clause.ways or ()):
        found[name] |= ways or {"other"}
    return found


def _union(sets: Iterable[set[Way]]) -> set[Way]:
    return {way for each in sets for way in each}
