"""The tables that a write may change, as the server's catalogs describe them."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from psycopg.sql import Identifier

from dispatch.kinds.previews import Declined
from dispatch.kinds.sql.connections import Connection

# For a partition, the highest table above it that may be changed stands in its place.
_OWNER = """
    SELECT c.oid, concat(relnamespace::regnamespace, '.', relname), relkind IN ('r', 'p'), (
        SELECT relid::oid
        FROM (VALUES (c.oid::regclass, 0::bigint) UNION ALL SELECT * FROM pg_partition_ancestors(c.oid)
            WITH ORDINALITY) AS above(relid, height)
        WHERE relid IN (SELECT to_regclass(name) FROM json_array_elements_text($2::json) name)
        ORDER BY height DESC LIMIT 1
    )
    FROM pg_class c WHERE c.oid = to_regclass($1)
"""
_TABLE = """
    SELECT nspname, relname, relkind = 'p', relhasrules, row_security_active(c.oid), (
        SELECT string_agg(concat(prosrc, encode(tgargs, 'escape')), ' ')
        FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE NOT tgisinternal AND tgenabled IN ('O', 'A')
        AND (tgrelid = c.oid OR tgrelid IN (SELECT relid FROM pg_partition_tree(c.oid)))
    )
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = $1::oid
"""
_COLUMNS = r"""
    SELECT attname, format_type(atttypid, atttypmod),
        attgenerated = '' AND ARRAY[t.oid, typbasetype] && '{timestamp,timestamptz}'::regtype[]::oid[],
        attidentity <> '' OR coalesce(tree::text ~ 'SQLVALUEFUNCTION', false) OR volatility > 'i',
        CASE WHEN attidentity = '' AND volatility < 'v' THEN pg_get_expr(tree, attrelid) END,
        coalesce(pg_get_serial_sequence(attrelid::regclass::text, attname)::regclass::oid, (
            SELECT min(refobjid) FROM pg_depend JOIN pg_sequence ON seqrelid = refobjid
            WHERE classid = 'pg_attrdef'::regclass AND objid = d.oid
        ))
    FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
    LEFT JOIN pg_attrdef d ON adrelid = attrelid AND adnum = attnum,
    LATERAL (VALUES (coalesce(adbin, typdefaultbin))) AS _(tree), LATERAL (
        SELECT coalesce(max(provolatile::text), 'i') COLLATE "C" AS volatility
        FROM regexp_matches(tree::text, ':(?:op)?funcid (\d+)', 'g') found
        JOIN pg_proc p ON p.oid = found[1]::oid
    ) AS called
    WHERE attrelid = $1::oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum
"""
_KEY = """
    SELECT json_agg(attname ORDER BY place)
    FROM pg_index, unnest(indkey::int2[]) WITH ORDINALITY AS part(number, place), pg_attribute
    WHERE indrelid = $1::oid AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
    AND place <= indnkeyatts AND attrelid = indrelid AND attnum = number
    GROUP BY indexrelid, indisprimary HAVING bool_and(attnotnull)
    ORDER BY indisprimary DESC, indexrelid LIMIT 1
"""


class Column(NamedTuple):
    name: str
    type: str
    is_timestamp: bool
    has_moving_default: bool  # it can give another value each time
    steady_default: str | None  # its expression, if that gives one value throughout a transaction
    sequence: int | None


@dataclass(frozen=True, eq=False)
class Table:
    schema: str
    name: str
    is_partitioned: bool
    has_rules: bool
    hides_rows: bool  # by row security
    triggers: str | None  # their source
    columns: list[Column]
    key: list[Column]

    @property
    def label(self) -> str:
        return f"{self.schema}.{self.name}"

    @property
    def source(self) -> str:
        """Without the tables that inherit from it, whose rows its key does not cover."""
        return ("" if self.is_partitioned else "ONLY ") + Identifier(self.schema, self.name).as_string()


class Allowed:
    def __init__(self, connection: Connection, names: list[str]) -> None:
        self._connection, self._names = connection, names
        self._described: dict[int, Table] = {}

    def table(self, name: str) -> Table:
        """The table that a write to this one is shown under. Any write that may not be made is refused."""
        found = self._connection.rows(_OWNER, name, json.dumps(self._names))
        if not found:
            raise Declined("model", "invalid_arguments", f"There is no table {name}.")
        [(_, label, is_table, owner)] = found
        if label.startswith("pg_catalog."):
            message = "The statement, or a trigger, would truncate a table or change the system's catalogs."
            raise Declined("tool", "table_not_allowed", message)
        if owner is None:
            message = (
                f"The statement would change {label}. This tool may change only {', '.join(self._names)}."
            )
            raise Declined("tool", "table_not_allowed", message)
        if not is_table:
            raise Declined(
                "tool", "table_not_allowed", f"{label} is not a table. Write to the table behind it."
            )
        if owner not in self._described:
            self._described[owner] = self._describe(owner)
        return self._described[owner]

    def _describe(self, oid: int) -> Table:
        [facts], keys = self._connection.rows(_TABLE, oid), self._connection.rows(_KEY, oid)
        if not keys:
            message = (
                f"{facts[0]}.{facts[1]} has no primary key, so its rows cannot be told apart for review."
            )
            raise Declined("tool", "table_without_key", message)
        columns = {row[0]: Column(*row) for row in self._connection.rows(_COLUMNS, oid)}
        key = [columns[name] for name in json.loads(keys[0][0])]
        return Table(*facts, columns=list(columns.values()), key=key)  # type: ignore[misc]
