"""Each database's own text index: FTS5 in SQLite, a GIN index of tsvectors in PostgreSQL.

It maps a record's key to a set of terms. The terms are made elsewhere (audit.search.terms) and neither
database parses them again, so both give the same answers.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from django.db import connection, transaction
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from audit import rows

# A term that ends with this stands for every term that it begins.
PREFIX = "*"


@dataclass
class Match:
    """In this scope, with a term of each group, and with none of the terms to avoid."""

    scope: str
    groups: list[list[str]] = field(default_factory=list)
    avoid: list[str] = field(default_factory=list)

    def without_prefixes(self) -> "Match":
        """It matches all that this does, and perhaps more."""
        groups = [group for group in self.groups if not any(term.endswith(PREFIX) for term in group)]
        return Match(self.scope, groups, [term for term in self.avoid if not term.endswith(PREFIX)])

    def fits(self, terms: str) -> bool:
        """Whether a record of its scope matches, given the record's terms with spaces between."""
        padded = f" {terms} "

        def has_any(wanted: list[str]) -> bool:
            return any(f" {term} ".removesuffix(f"{PREFIX} ") in padded for term in wanted)

        return all(map(has_any, self.groups)) and not has_any(self.avoid)


def _run(sql: str, values: Sequence[Any] | None = None) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return cursor.fetchall() if cursor.description else []


def _on_keys(sql: str, column: str, keys: Sequence[int]) -> list[Any]:
    condition, values = rows.one_of(column, keys)
    return _run(f"{sql} WHERE {condition}", values)


class SQLiteIndex:
    """FTS5 stops at a page's end, except for a prefix, whose every match it first gathers in memory.

    So while a prefix's matches are dense the newest rows are tested, and FTS5 is asked once they are sparse.
    """

    STRETCH = 500
    DENSE = 5

    schema = [
        """CREATE VIRTUAL TABLE audit_text USING fts5(
            terms, detail=none, columnsize=0, tokenize="ascii tokenchars '_.-~=#/@:+^'"
        )"""
    ]

    def add(self, entries: Sequence[tuple[int, str, str]]) -> None:
        """Each entry is a key, its scope and its terms, the scope among them, with spaces between."""
        # FTS5 starts a new segment whenever a key is lower than the one before.
        rows.insert("audit_text", ["rowid", "terms"], sorted((key, terms) for key, _, terms in entries))

    def remove(self, keys: Sequence[int]) -> None:
        _on_keys("DELETE FROM audit_text", "rowid", keys)

    def stored(self, keys: Sequence[int], scope: str) -> dict[int, str]:
        return dict(_on_keys("SELECT rowid, terms FROM audit_text", "rowid", keys))

    def newest(self, match: Match, start: int, end: int, limit: int) -> list[int]:
        """The highest keys that match, from `start` up to but not including `end`."""
        keys: list[int] = []
        loose = match.without_prefixes()
        while loose != match:
            stretch = self._select("rowid, terms", loose, start, end, self.STRETCH)
            found = [key for key, terms in stretch if match.fits(terms)]
            keys += found
            if len(keys) >= limit or len(stretch) < self.STRETCH:
                return keys[:limit]
            end = stretch[-1][0]
            if len(found) < self.DENSE:
                break
        return keys + [key for (key,) in self._select("rowid", match, start, end, limit - len(keys))]

    def _select(self, columns: str, match: Match, start: int, end: int, limit: int) -> list[Any]:
        def any_of(terms: Sequence[str]) -> str:
            quoted = (f'"{term[:-1]}"*' if term.endswith(PREFIX) else f'"{term}"' for term in terms)
            return f"({' OR '.join(quoted)})"

        query = " AND ".join(any_of(group) for group in [*match.groups, [match.scope]])
        if match.avoid:
            query = f"({query}) NOT {any_of(match.avoid)}"
        return _run(
            f"SELECT {columns} FROM audit_text WHERE audit_text MATCH %s AND rowid >= %s AND rowid < %s"
            " ORDER BY rowid DESC LIMIT %s",
            [query, start, end, limit],
        )

    def scrub(self) -> None:
        """Make removed terms leave the files. FTS5 only marks them, until their segments are merged."""
        pages = -200  # negative: merge every segment into one
        while self._merge(pages):
            pages = abs(pages)
        # It keeps writers out while it waits for readers, so it must not wait long.
        [(usual,)] = _run("PRAGMA busy_timeout")
        _run("PRAGMA busy_timeout = 500")
        try:
            _run("PRAGMA wal_checkpoint(TRUNCATE)")
        finally:
            _run(f"PRAGMA busy_timeout = {usual:d}")

    def _merge(self, pages: int) -> bool:
        with transaction.atomic():  # one short step, so that calls get the write lock in between
            [(before,)] = _run("SELECT total_changes()")
            _run("INSERT INTO audit_text (audit_text, rank) VALUES ('merge', %s)", [pages])
            [(after,)] = _run("SELECT total_changes()")
        return bool(after - before >= 2)


class PostgresIndex:
    """GIN finds matches but not their order, so it would fetch all of a common term's to sort them.

    So while matches are dense the newest rows are read in order, and GIN is asked once they are sparse.
    """

    STRETCH = 4000
    DENSE = 8

    schema = [
        "CREATE TABLE audit_text (key bigint PRIMARY KEY, scope text NOT NULL, terms tsvector NOT NULL)",
        "CREATE INDEX audit_text_in_order ON audit_text (scope, key)",
        "CREATE INDEX audit_text_terms ON audit_text USING gin (terms) WITH (gin_pending_list_limit = 512)",
        # Statistics would keep copies of erased terms, and would talk the planner out of the plans below.
        "ALTER TABLE audit_text ALTER terms SET STATISTICS 0",
    ]

    def add(self, entries: Sequence[tuple[int, str, str]]) -> None:
        quoted = ((key, scope, "'" + terms.replace(" ", "' '") + "'") for key, scope, terms in entries)
        rows.insert("audit_text", ["key", "scope", "terms"], quoted)

    def remove(self, keys: Sequence[int]) -> None:
        _on_keys("DELETE FROM audit_text", "key", keys)

    def stored(self, keys: Sequence[int], scope: str) -> dict[int, str]:
        found = _on_keys("SELECT key, scope, terms::text FROM audit_text", "key", keys)
        return {key: terms.replace("'", "") for key, its_scope, terms in found if its_scope == scope}

    def newest(self, match: Match, start: int, end: int, limit: int) -> list[int]:
        def any_of(terms: Sequence[str]) -> str:
            quoted = (f"'{term[:-1]}':*" if term.endswith(PREFIX) else f"'{term}'" for term in terms)
            return f"({' | '.join(quoted)})"

        # The shortest first: a row is dropped at the first group that it fails.
        query = " & ".join(any_of(group) for group in [*sorted(match.groups, key=len), [match.scope]])
        if match.avoid:
            query += f" & !{any_of(match.avoid)}"
        keys: list[int] = []
        while True:
            found = self._in_stretch(match.scope, query, start, end, limit - len(keys))
            keys += found
            if len(keys) == limit or (end := self._stretch_start(match.scope, start, end)) == start:
                return keys
            if len(found) < self.DENSE:
                return keys + self._from_gin(query, start, end, limit - len(keys))

    def _in_stretch(self, scope: str, query: str, start: int, end: int, limit: int) -> list[int]:
        found = _run(
            """SELECT key FROM (
                SELECT key, terms FROM audit_text WHERE scope = %s AND key >= %s AND key < %s
                ORDER BY key DESC LIMIT %s
            ) AS stretch WHERE terms @@ %s::tsquery ORDER BY key DESC LIMIT %s""",
            [scope, start, end, self.STRETCH, query, limit],
        )
        return [key for (key,) in found]

    def _stretch_start(self, scope: str, start: int, end: int) -> int:
        # A row added meanwhile can only raise this, so nothing is skipped.
        found = _run(
            "SELECT key FROM audit_text WHERE scope = %s AND key >= %s AND key < %s"
            " ORDER BY key DESC OFFSET %s LIMIT 1",
            [scope, start, end, self.STRETCH - 1],
        )
        return int(found[0][0]) if found else start

    def _from_gin(self, query: str, start: int, end: int, limit: int) -> list[int]:
        found = _run(
            """WITH found AS MATERIALIZED (SELECT key FROM audit_text WHERE terms @@ %s::tsquery)
            SELECT key FROM found WHERE key >= %s AND key < %s ORDER BY key DESC LIMIT %s""",
            [query, start, end, limit],
        )
        return [key for (key,) in found]

    def scrub(self) -> None:
        """Nothing to do: autovacuum reclaims removed rows, here as in every other table."""


@cache
def _index_for(vendor: str) -> SQLiteIndex | PostgresIndex:
    return SQLiteIndex() if vendor == "sqlite" else PostgresIndex()


def text_index() -> SQLiteIndex | PostgresIndex:
    return _index_for(connection.vendor)


def empty(_apps: object, editor: BaseDatabaseSchemaEditor) -> None:
    """For migrations, when the terms have changed. secondkey.conversion fills it again."""
    editor.execute("DROP TABLE audit_text")
    install(_apps, editor)
    if editor.connection.vendor == "postgresql":
        # Tokens do not compress, and a row that was moved out of line would cost a search a second read.
        editor.execute("ALTER TABLE audit_text ALTER terms SET STORAGE MAIN")


def install(_apps: object, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in _index_for(editor.connection.vendor).schema:
        editor.execute(statement)
