"""What a statement could set running, by the server's catalogs. It is checked before the statement is sent.

A rollback does not undo all that a function can do. Types decide which function a name means, so every
function that it could mean must be allowed.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from dispatch.kinds.previews import Declined
from dispatch.kinds.sql.connections import Connection
from dispatch.kinds.sql.statements import Name, Statement

FIRST_USER_OID = 16384
# These are not volatile, but they read a view or check a domain that is named only by a value.
_INDIRECT = re.compile(r".*_to_xml.*|pg_input_.*|(array|domain|multirange|range|record)_in")
_FUNCTION_IN_TREE = re.compile(r":(?:funcid|opfuncid|aggfnoid|winfnoid) (\d+)")
_TYPE_IN_TREE = re.compile(r":resulttype (\d+)")

_NAMED = """
    FROM json_to_recordset($1::json) AS wanted(schema name, name name)
    JOIN pg_{0} it ON it.{1}name = wanted.name JOIN pg_namespace n ON n.oid = it.{1}namespace
    WHERE coalesce(n.nspname = wanted.schema, n.nspname = ANY(current_schemas(true)))
"""
_CALLED = f"SELECT it.oid {_NAMED.format('proc', 'pro')}"
_CALLED_ON_VALUE = f"{_CALLED} AND pronargs >= 1 AND pronargs - pronargdefaults <= 1"
_CALLED_ON_ROW = f"""{_CALLED_ON_VALUE} AND EXISTS (
    SELECT FROM pg_type t WHERE t.oid IN (proargtypes[0], provariadic)
    AND (typtype IN ('c', 'd', 'p') OR t.oid IN (SELECT casttarget FROM pg_cast WHERE castcontext = 'i'
        AND castsource >= {FIRST_USER_OID}))
)"""
_OPERATORS = f"SELECT oprname, oprcode::oid {_NAMED.format('operator', 'opr')}"
_TYPES = f"SELECT it.oid {_NAMED.format('type', 'typ')}"
_RELATIONS = rf"""
    WITH RECURSIVE rules AS NOT MATERIALIZED (
        SELECT ev_class, concat(ev_qual, ev_action) AS tree
        FROM pg_rewrite JOIN pg_class c ON c.oid = ev_class
        WHERE ev_class >= {FIRST_USER_OID} AND relkind <> 'm' AND (ev_type = '1' OR $2)
    ), reached(oid) AS (
        SELECT to_regclass(name)::oid FROM json_array_elements_text($1::json) name
        UNION SELECT next FROM reached, LATERAL (
            SELECT inhrelid FROM pg_inherits WHERE inhparent = reached.oid
            UNION ALL SELECT found[1]::oid FROM rules, regexp_matches(tree, ':relid (\d+)', 'g') found
            WHERE ev_class = reached.oid
        ) AS _(next)
    )
    SELECT concat(relnamespace::regnamespace, '.', relname), relkind = 'f', reltype,
        (SELECT coalesce(string_agg(tree, ' '), '') FROM rules WHERE ev_class = c.oid)
    FROM reached JOIN pg_class c USING (oid)
"""
_WITH_PARTS = f"""
    WITH RECURSIVE reached(oid) AS (
        SELECT unnest($1::oid[])
        UNION SELECT next FROM reached JOIN pg_type t USING (oid), LATERAL (
            VALUES (typelem), (typarray), (typbasetype)
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
            UNION ALL SELECT rngsubtype FROM pg_range WHERE t.oid IN (rngtypid, rngmultitypid)
        ) AS _(next) WHERE next >= {FIRST_USER_OID}
    )
"""
_DOMAINS = f"""{_WITH_PARTS}
    SELECT contypid::regtype, conbin FROM pg_constraint JOIN reached ON contypid = reached.oid
    WHERE contypid >= {FIRST_USER_OID} AND conbin IS NOT NULL
"""
_CASTS = f"""{_WITH_PARTS}
    SELECT concat(castsource::regtype, ' to ', casttarget::regtype), castfunc
    FROM pg_cast JOIN reached ON reached.oid IN (castsource, casttarget) WHERE reached.oid >= {FIRST_USER_OID}
"""
_FUNCTIONS = """
    SELECT p.oid, nspname, proname, nspname = ANY(current_schemas(true)), provolatile = 'v',
        (lanname IN ('c', 'internal') AND prokind <> 'a') OR EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
        )
    FROM pg_proc p JOIN pg_namespace n ON n.oid = pronamespace JOIN pg_language l ON l.oid = prolang
    WHERE p.oid = ANY($1::oid[])
"""


class Function(NamedTuple):
    schema: str
    name: str
    is_on_path: bool
    is_volatile: bool
    is_of_extension: bool  # or in C, which also takes a superuser

    def is_allowed(self, listed: Collection[str], *, by_own_name: bool) -> bool:
        if f"{self.schema}.{self.name}" in listed or (self.is_on_path and self.name in listed):
            return True
        if self.is_volatile or _INDIRECT.fullmatch(self.name):
            return False
        # citext and pgvector bring their own `=` and `max`, without which those could never be used.
        return self.schema == "pg_catalog" or (self.is_of_extension and not by_own_name)


def check(connection: Connection, statement: Statement, listed: Collection[str], *, is_write: bool) -> None:
    named = [
        oid
        for query, names in (
            (_CALLED, statement.functions),
            (_CALLED_ON_VALUE, statement.maybe_functions),
            (_CALLED_ON_ROW, statement.maybe_row_functions),
        )
        if names
        for (oid,) in connection.rows(query, _as_json(names))
    ]
    reached = {oid: f" through {way}" for way, oid in _indirect(connection, statement, is_write)}
    reached |= dict.fromkeys(named, "")
    functions = {oid: Function(*rest) for oid, *rest in connection.rows(_FUNCTIONS, _array(reached))}
    built_in = {function.name for function in functions.values() if function.schema == "pg_catalog"}
    for oid, function in functions.items():
        if not function.is_allowed(listed, by_own_name=not reached[oid] and function.name not in built_in):
            raise Declined(
                "tool",
                "function_not_allowed",
                f"The statement could call {function.schema}.{function.name}{reached[oid]}. It may call only "
                "PostgreSQL's own functions that are not volatile, and those listed under sql.functions.",
            )


def _indirect(connection: Connection, statement: Statement, is_write: bool) -> Iterator[tuple[str, int]]:
    """Each function that it reaches without naming it, and the way there."""
    for name, oid in connection.rows(_OPERATORS, _as_json(statement.operators)):
        yield f"the operator {name}", oid

    casts = statement.types | statement.functions | statement.maybe_functions  # `a_domain(x)` is a cast too
    types, row_types = [oid for (oid,) in connection.rows(_TYPES, _as_json(casts))], []
    relations = json.dumps([name.quoted for name in statement.relations])
    for name, is_foreign, row_type, rules in connection.rows(_RELATIONS, relations, is_write):
        if is_foreign:
            raise foreign_table(name)
        if ":hasForUpdate true" in rules:
            raise Declined("tool", "table_not_allowed", f"{name} locks the rows that it reads.")
        yield from ((name, int(oid)) for oid in _FUNCTION_IN_TREE.findall(rules))
        types += map(int, _TYPE_IN_TREE.findall(rules))
        row_types.append(row_type)

    for name, tree in connection.rows(_DOMAINS, _array(types)):
        yield from ((f"the domain {name}", int(oid)) for oid in _FUNCTION_IN_TREE.findall(tree))
    for name, oid in connection.rows(_CASTS, _array([*types, *row_types])):
        yield f"the cast from {name}", oid


def foreign_table(name: str) -> Declined:
    message = f"The statement reaches {name}, a foreign table, whose server a rollback may not reach."
    return Declined("tool", "table_not_allowed", message)


def _as_json(names: Iterable[Name]) -> str:
    return json.dumps([name._asdict() for name in names])


def _array(oids: Iterable[int]) -> str:
    return "{" + ",".join(map(str, oids)) + "}"
