"""A statement as a tool. A write is tried and rolled back for its preview, and commits only as previewed."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import psycopg

from dispatch.catalog.kind import (
    Conflict,
    Deferred,
    Failure,
    Inspection,
    Invocation,
    Kind,
    Outcome,
    Session,
    Success,
)
from dispatch.catalog.schema.document import Bundle
from dispatch.kinds.egress import missing_secret
from dispatch.kinds.previews import Declined, needs_principal
from dispatch.kinds.results import read_limit
from dispatch.kinds.sql import commits, parameters, preview, reach, reading, statements
from dispatch.kinds.sql.connections import Connection, Database
from dispatch.kinds.sql.failures import failure_of
from dispatch.kinds.sql.statements import Statement, refused
from dispatch.kinds.sql.tables import Allowed
from dispatch.kinds.sql.writing import Write
from dispatch.policy.judge import Start
from dispatch.values import rows
from dispatch.values.rows import ChangedTable
from secondkey_common.caching import cached_property

T = TypeVar("T")

# Unless the tool has a `timeout`. It is short, since a trial holds its rows' locks.
STATEMENT_SECONDS = 10
LONGEST_STATEMENT = 500_000
# `check` runs under the run's lock, so a longer statement is first read by its session.
LONGEST_CHECKED = 5000
ROLLED_BACK = Failure(
    "tool",
    "rolled_back",
    "The commit was cut off, and the database confirms that nothing was changed. It can be proposed again.",
    no_effect=True,
)
IN_DOUBT = Failure("tool", "unavailable", "The commit was cut off, and the database cannot say how it ended.")


class SqlKind(Kind):
    remote = True
    takes_sandbox = False
    marks_errors = True

    def __init__(self, name: str, bundle: Bundle) -> None:
        super().__init__(name, bundle)
        assert self.tool.sql
        self.sql = self.tool.sql
        self.is_write = self.inspects = self.is_atomic = self.records_commit = self.tool.effect == "write"
        self.inspects_by_trial, self.runs_code = self.is_write, self.sql.statement is None
        self.host = f"sql:{self.sql.connection.secret}"
        self.fixed_text, self.placeholders = parameters.numbered(self.sql.statement or "")
        self.seconds = self.tool.timeout if "timeout" in self.tool.model_fields_set else STATEMENT_SECONDS

    @cached_property
    def _fixed(self) -> Statement:
        return self._read(self.fixed_text)

    @cached_property
    def tables(self) -> list[str]:
        """Those that it may change."""
        return self.sql.tables or [name.quoted for name in self._fixed.targets]

    def statement(self, variables: dict[str, Any]) -> Statement:
        return self._read(variables["args"]["sql"]) if self.sql.statement is None else self._fixed

    def calls_listed(self, statement: Statement) -> bool:
        listed = {each.rpartition(".")[2] for each in self.sql.functions}
        return any(function.name in listed for function in statement.functions)

    def _read(self, text: str) -> Statement:
        statement = statements.read(text)
        if statement.parameters != set(range(1, len(self.placeholders) + 1)):
            raise refused(
                "Write values into it, with no $1."
                if self.sql.statement is None
                else "Write each placeholder as %(name)s, outside any quotes or comment."
            )
        if statement.targets and not self.is_write:
            raise refused("This tool only reads, and the statement would change rows.")
        if self.is_write and not (statement.targets or self.calls_listed(statement)):
            raise refused("This tool is for changing rows, and the statement only reads.")
        return statement

    def problems(self) -> list[str]:
        return list(self._problems())

    def _problems(self) -> Iterator[str]:
        sql, given = self.sql, self.tool.model_fields_set
        if sql.tables and not self.is_write:
            yield "sql.tables: it limits what a write changes; limit a read with the database role's grants"
        for key in sorted({"idempotent", "failed_when"} & given):
            yield f"{key}: a sql tool has no use for it, since the database says whether it committed"
        if sql.statement is None and "input" in given:
            yield "input: with no sql.statement, the one argument is `sql`"
        if sql.statement is not None:
            try:
                self._read(self.fixed_text)
            except Declined as declined:
                yield f"sql.statement: {declined.failure.message}"
                return
        for name in self.placeholders:
            if name != parameters.PRINCIPAL and name not in self.tool.input.get("properties", {}):
                yield f"sql.statement: %({name})s is not one of the arguments under `input`"
        if self.is_write and not (sql.tables or (sql.statement and self.tables)):
            yield "sql: list the tables that it may change, as in tables: [public.orders]"

    def input_schema(self) -> dict[str, Any]:
        if self.sql.statement is not None:
            return self.tool.input
        what = "One PostgreSQL SELECT."
        if self.is_write:
            what = (
                f"One PostgreSQL INSERT, UPDATE, DELETE or MERGE, on {', '.join(self.sql.tables)}. "
                "It is tried first, and must change the same rows in the same way when it runs. "
                "So assign now() only on its own, and write any other time as a literal."
            )
        text = {"type": "string", "maxLength": LONGEST_STATEMENT, "description": what}
        return {
            "type": "object",
            "properties": {"sql": text},
            "required": ["sql"],
            "additionalProperties": False,
        }

    def is_prepared(self, tenant: str) -> bool:
        return True

    def check(self, variables: dict[str, Any]) -> Failure | None:
        if parameters.PRINCIPAL in self.placeholders and "principal" not in variables:
            return needs_principal().failure
        if self.sql.statement is None and len(variables["args"]["sql"]) > LONGEST_CHECKED:
            return None
        try:
            self.statement(variables)
        except Declined as declined:
            return declined.failure
        return None

    def resource_id(self, variables: dict[str, Any]) -> str:
        """One for all of the tool's writes, which would otherwise wait on each other's trials."""
        tables = sorted({name.replace('"', "") for name in self.tables})
        return f"{self.sql.connection.secret}: {', '.join(tables)}"

    def open(self, invocation: Invocation) -> Session:
        return SqlSession(self, invocation)


@dataclass
class SqlSession(Session):
    kind: SqlKind
    invocation: Invocation
    _reader: Connection | None = field(default=None, init=False)

    def inspect(self) -> Inspection | Failure:
        return self._answer(self._try)

    def run(self, start: Start, idempotency_key: str) -> Outcome:
        return self._answer(lambda: self._commit(start) if self.kind.is_write else self._select())

    def follow(self, handle: dict[str, str], *, cancel: bool) -> Outcome:
        def ask() -> str | None:
            with self._database.transaction(read_only=True) as connection:
                return commits.status_of(connection, handle)

        self.trace["transaction"] = handle["handle"]
        status = self._answer(ask)
        if isinstance(status, Failure):
            return replace(IN_DOUBT, transient=status.transient)
        if status == "committed":
            note = "It committed, though the answer was cut off. Any rows that it returned are lost."
            return Success(json.loads(handle["result"]), notes=(note,))
        if status == "in progress":
            return Deferred(handle)
        return ROLLED_BACK if status == "aborted" else IN_DOUBT

    def stop(self) -> None:
        if reader := self._reader:
            with suppress(psycopg.Error):
                reader.cancel_safe(timeout=1)

    @cached_property
    def _database(self) -> Database:
        name = self.kind.sql.connection.secret
        if not (url := self.invocation.secret(name)):
            raise Declined.by(missing_secret(name))
        return Database.at(url, name, self.kind.seconds)

    @cached_property
    def _statement(self) -> Statement:
        return self.kind.statement(self.invocation.variables)

    @property
    def _values(self) -> list[Any]:
        return parameters.values_of(self.kind.placeholders, self.invocation.variables)

    def _answer(self, step: Callable[[], T]) -> T | Failure:
        try:
            return step()
        except Declined as declined:
            return declined.failure
        except psycopg.Error as error:
            self.diagnostics += f"{error.diag.message_primary or error}"[:16_000] + "\n"
            return failure_of(error)

    def _select(self) -> Success:
        kind = self.kind
        with self._database.transaction(read_only=True) as self._reader:
            reach.check(self._reader, self._statement, kind.sql.functions, is_write=False)
            limits = {"max_rows": kind.sql.max_rows, "most_bytes": read_limit(kind.tool)}
            return reading.select(self._reader, self._statement, self._values, **limits)

    @contextmanager
    def _written(self) -> Iterator[tuple[Write, list[ChangedTable]]]:
        """The statement has run, in a transaction that is still open."""
        kind, statement, database = self.kind, self._statement, self._database
        with database.transaction(read_only=False) as connection:
            reach.check(connection, statement, kind.sql.functions, is_write=True)
            [(snapshot,)] = connection.rows("SELECT pg_export_snapshot()")
            with database.transaction(read_only=True, snapshot=snapshot) as witness:
                write = Write(connection, witness, Allowed(connection, kind.tables), kind.sql.max_rows)
                write.run(statement, self._values)
                yield (
                    write,
                    preview.changed_tables(write, statement, calls_listed=kind.calls_listed(statement)),
                )

    def _try(self) -> Inspection:
        with self._written() as (_, tables):
            pass  # rolled back at once, so that its locks are not held while the preview is made
        id = self.kind.resource_id(self.invocation.variables)
        return preview.inspection(tables, self._statement, id=id, database=self._database.identity)

    def _commit(self, start: Start) -> Outcome:
        with self._written() as (write, tables):
            if preview.version_of(rows.as_text(tables), self._database.identity) != start.effect.version:
                return Conflict()
            resource = start.effect.resource
            result = {name: resource[name] for name in ("rows", "inserted", "updated", "deleted")}
            handle = commits.handle_of(write.connection, write.witness) | {"result": json.dumps(result)}
            self.trace["transaction"] = handle["handle"]
            assert self.invocation.record_commit
            self.invocation.record_commit(handle)
            try:
                write.connection.commit()
            except psycopg.Error as error:
                self.diagnostics += f"The commit was not confirmed: {error}\n"
                return Deferred(handle)
        notes = ("Truncated: it returned more rows than are shown.",) if write.is_cut else ()
        return Success(result | ({"returned": write.returned} if write.returned else {}), notes=notes)
