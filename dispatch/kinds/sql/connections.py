"""A connection of its own for each transaction, with limits that end with it."""

import math
import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen
from psycopg.adapt import AdaptersMap
from psycopg.conninfo import conninfo_to_dict
from psycopg.sql import SQL, Literal
from psycopg.types.string import TextLoader

from dispatch.kinds.previews import Declined
from dispatch.kinds.sql.valve import Valve

T = TypeVar("T")

CONNECT_SECONDS = 5
LOCK_SECONDS = 1
# The server's own timeout comes first. After this much more, it is taken to have gone silent.
GRACE_SECONDS = 5
LARGEST_MESSAGE = 8 * 1024**2

# Every value is read in the server's own spelling, which loses nothing.
_AS_TEXT = AdaptersMap(psycopg.adapters)
for _type in psycopg.adapters.types:
    _AS_TEXT.register_loader(_type.array_oid, TextLoader)
    if _type.name not in ("bool", "int2", "int4", "int8", "oid"):
        _AS_TEXT.register_loader(_type.oid, TextLoader)

_SETTINGS = """
    SET LOCAL statement_timeout = {statement}; SET LOCAL lock_timeout = {lock};
    SET LOCAL idle_in_transaction_session_timeout = {idle};
    SET LOCAL standard_conforming_strings = on; -- so that the server reads a statement as the parser did
    SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3;
    SET LOCAL client_min_messages = error; SET LOCAL jit = off;
    SELECT pg_catalog.set_config(
        'search_path', pg_catalog.concat('pg_catalog, ', pg_catalog.current_setting('search_path')), true
    )
"""
_ROLE = """
    SELECT EXISTS (SELECT FROM pg_roles WHERE rolsuper AND pg_has_role(session_user, oid, 'MEMBER')),
        EXISTS (
            SELECT FROM pg_class WHERE relname = 'dispatch_approval'
            AND has_table_privilege(oid, 'SELECT, INSERT, UPDATE, DELETE')
        )
"""


def not_set_up(why: str) -> Declined:
    return Declined("gateway", "unusable_connection", f"This tool is not set up: {why}.")


class Connection(psycopg.Connection[Any]):
    patience: float = CONNECT_SECONDS
    _valve: Valve | None = None
    _allowance = math.inf

    def rows(self, query: str, *values: Any) -> list[Any]:
        return psycopg.RawCursor(self).execute(query, values or None).fetchall()

    def stream(self, query: str, values: Sequence[Any]) -> Generator[tuple[list[str], Any], None, None]:
        """An agent's statement: each row, with the columns' names. This protocol takes only one statement."""
        cursor, names = psycopg.RawCursor(self), None
        with self.metered():
            for row in cursor.stream(query, values):
                names = names or [column.name for column in cursor.description or ()]
                yield names, row

    @contextmanager
    def metered(self) -> Iterator[None]:
        """Meanwhile, no one row or error may be over LARGEST_MESSAGE."""
        valve = self._valve = self._valve or Valve(self.pgconn.socket)
        self._allowance = LARGEST_MESSAGE
        try:
            yield
        except psycopg.Error:
            if valve.is_cut:
                message = "The database answered with a row, or an error, that is too large."
                raise Declined("tool", "invalid_result", message) from None
            raise
        finally:
            self._allowance = math.inf

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        if self._valve:
            self._valve.allowance = self._allowance
        try:
            return super().wait(gen, timeout=self.patience)
        except psycopg.errors._WaitTimeout:
            self.pgconn.finish()
            raise psycopg.OperationalError("the server stopped answering") from None

    def close(self) -> None:
        super().close()
        if self._valve:
            self._valve.close()


@dataclass(frozen=True)
class Database:
    options: dict[str, Any]
    seconds: float  # for each statement

    @classmethod
    def at(cls, url: str, secret: str, seconds: float) -> "Database":
        try:
            options = conninfo_to_dict(url)
        except psycopg.ProgrammingError:  # its message would quote the password
            options = {}
        if not options.keys() >= {"host", "user", "dbname"} or options.keys() & {"passfile", "service"}:
            raise not_set_up(
                f"the secret {secret} must be a URL like postgresql://USER:PASSWORD@HOST/DATABASE"
            )
        return cls(options, seconds)

    @property
    def identity(self) -> str:
        return str(
            [self.options.get(part) for part in ("host", "hostaddr", "port", "dbname", "user", "options")]
        )

    @contextmanager
    def transaction(self, *, read_only: bool, snapshot: str = "") -> Iterator[Connection]:
        """It sees the database as at its start, or at `snapshot`. It is rolled back unless committed."""
        connection = self._connect()
        try:
            mode = "READ ONLY" if read_only else "READ WRITE"
            connection.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ, {mode}")
            if snapshot:
                connection.execute(SQL("SET TRANSACTION SNAPSHOT {}").format(Literal(snapshot)))
            limits = {"statement": self.seconds, "lock": LOCK_SECONDS, "idle": connection.patience}
            connection.execute(_SETTINGS.format_map({k: max(round(v * 1000), 1) for k, v in limits.items()}))
            [(is_superuser, is_the_gateways)] = connection.rows(_ROLE)
            if is_superuser:
                raise not_set_up(
                    "its database role is a superuser, or can become one. Give it a role of its own"
                )
            if is_the_gateways:
                raise not_set_up("its database role can reach Secondkey's own tables")
            yield connection
        finally:
            with suppress(psycopg.Error):  # a pooler may hand the session to someone else
                connection.rollback()
                connection.execute("DISCARD ALL")
            connection.close()

    def _connect(self) -> Connection:
        # Never the password of the gateway's own environment or home folder.
        defaults = {"password": "", "passfile": f"{os.devnull}/none", "connect_timeout": CONNECT_SECONDS}
        options = {"application_name": "secondkey", **defaults, **self.options, "client_encoding": "UTF8"}
        connection = Connection.connect(autocommit=True, prepare_threshold=None, context=_AS_TEXT, **options)
        connection.patience = self.seconds + GRACE_SECONDS
        return connection
