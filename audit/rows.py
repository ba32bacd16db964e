"""Events as plain tuples, and bulk writes. The ORM's cost for each row would be most of the work here."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db import connection

from audit import payloads
from audit.events import Kind
from audit.proof import formats

_JOINED = str(Kind.CALL_JOINED)
_SELECT = """
    SELECT id, position, tenant, kind, CAST(at AS TEXT), actor, call_id, payload, salt, payload_hash, mac,
        erased_by
    FROM audit_event AS event WHERE
"""


class Row(NamedTuple):
    id: int
    position: int  # None until it is sealed
    tenant: str
    kind: str
    at: str  # as the leaf has it
    actor: str
    call_id: str
    payload: str  # decrypted, as is the salt
    salt: str
    payload_hash: str
    mac: str
    erased_by: int | None

    @property
    def is_in_a_record(self) -> bool:
        """Repeats are searched as events of their own: a looping agent can make any number of them."""
        return self.call_id != "" and self.kind != _JOINED

    def leaf(self) -> bytes:
        try:
            return formats.leaf(self.tenant, self.kind, self.at, self.actor, self.call_id, self.payload_hash)
        except TypeError:  # SQLite lets any column hold a blob
            return b""

    def data(self) -> dict[str, Any] | None:
        """The payload, or None if it has been erased or is past reading."""
        try:
            data = formats.read_canonical(self.payload)
        except (ValueError, TypeError, RecursionError):
            return None
        return data if isinstance(data, dict) else None

    def payload_matches(self) -> bool:
        try:
            return len(self.salt) == 32 and self.payload_hash == formats.salted_hash(
                self.salt, self.payload.encode()
            )
        except (ValueError, TypeError, AttributeError):
            return False


def select(condition: str, values: Sequence[Any]) -> list[Row]:
    """`condition` is SQL from this package; everything else goes in `values`."""
    with connection.cursor() as cursor:
        cursor.execute(_SELECT + condition, values)
        return [
            Row._make((*row[:4], leaf_time(row[4]), row[5], row[6], *payloads.read(row[7], row[8]), *row[9:]))
            for row in cursor.fetchall()
        ]


def between(tenant: str, start: int, end: int) -> list[Row]:
    return select("tenant = %s AND position >= %s AND position < %s ORDER BY position", [tenant, start, end])


def at_positions(tenant: str, positions: Sequence[int]) -> list[Row]:
    condition, values = one_of("position", positions)
    return select(f"tenant = %s AND {condition} ORDER BY position", [tenant, *values])


def sealed(tenant: str, batch: int = 2000, *, start: int = 0) -> Iterator[list[Row]]:
    """Every sealed event in order, a batch at a time, whatever gaps or repeats the positions have."""
    position, last_id = start, -(2**63)
    while found := select(
        "tenant = %s AND position >= %s AND (position > %s OR id > %s) ORDER BY position, id LIMIT %s",
        [tenant, position, position, last_id, batch],
    ):
        yield found
        position, last_id = found[-1].position, found[-1].id


def of_calls(tenant: str, call_ids: Sequence[str], *, repeats: bool = False) -> dict[str, list[Row]]:
    """Each call's sealed events, in order."""
    found: dict[str, list[Row]] = {}
    # The tenant is checked here, so that no planner is tempted by the index of a whole tenant's events.
    condition, values = one_of("call_id", call_ids)
    rows = select(condition, values) if repeats else select(f"{condition} AND kind <> %s", [*values, _JOINED])
    mine = (row for row in rows if row.tenant == tenant and row.position is not None and row.position >= 0)
    for row in sorted(mine, key=lambda row: row.position):
        found.setdefault(row.call_id, []).append(row)
    return found


def one_of(column: str, values: Sequence[Any]) -> tuple[str, list[Any]]:
    """A condition and its values. For PostgreSQL one array is much quicker than many values."""
    if connection.vendor == "postgresql" and values:
        return f"{column} = ANY(%s)", [list(values)]
    return f"{column} IN ({_marks(values)})", list(values)


def _marks(values: Sequence[Any]) -> str:
    return ", ".join(["%s"] * len(values)) or "NULL"


def leaf_time(stored: str) -> str:
    """Either database's text for a time, as a timestamp. What is not a whole millisecond stays as it is."""
    if len(stored) == 26 and stored.endswith(("000", "+00")) and stored[10] == " " and stored[19] == ".":
        return f"{stored[:10]}T{stored[11:23]}Z"
    try:
        moment = datetime.fromisoformat(stored)
    except ValueError:
        return stored
    if moment.microsecond % 1000:
        return stored
    return formats.timestamp(moment if moment.tzinfo else moment.replace(tzinfo=UTC))


def stored_time(timestamp: str) -> str:
    """A timestamp as text that both databases take, and that SQLite compares as Django's own."""
    return f"{timestamp[:10]} {timestamp[11:23]}000".removesuffix(".000000")


def insert(table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    names = ", ".join(f'"{column}"' for column in columns)
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({_marks(columns)})", list(rows))
            return
        with connection.wrap_database_errors, cursor.copy(f"COPY {table} ({names}) FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)


@contextmanager
def snapshot() -> Iterator[None]:
    """Read the database as it stands now. `atomic` would keep SQLite's write lock all the while."""
    begin = "BEGIN DEFERRED" if connection.vendor == "sqlite" else "BEGIN ISOLATION LEVEL REPEATABLE READ"
    with connection.cursor() as cursor:
        cursor.execute(begin)
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")
