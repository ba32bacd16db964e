"""Connections to PostgreSQL that notice when it has gone silent, as it does in a failover.

A fixed deadline would also cut off a migration or a wait for a lock. So after a silence the server is asked,
on a new connection, whether it is still working on the statement. Settings import this module.
"""

import secrets
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar

import psycopg
from psycopg import pq
from psycopg.abc import PQGen
from psycopg.conninfo import make_conninfo

T = TypeVar("T")

SILENT_SECONDS = 5
FULL_SECONDS = 30
# For a peer that has vanished. libpq takes these, and the server is asked to do the same from its end.
KEEPALIVES = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 3}

# A pooler with no room keeps the question waiting too. PgBouncer itself gives up after this long.
POOLED_SILENT_SECONDS = 120
# Each connection marks its session with an advisory lock, because a pooler hands a backend on to others.
MARK = 0x5EC0_4DCE

_INTRODUCE = "SELECT pg_backend_pid(), pg_advisory_lock_shared(%s::int, %s::int), {}".format(
    ", ".join(f"set_config('tcp_{name}', '{value}', false)" for name, value in KEEPALIVES.items())
)
_OF_SESSION = f"""FROM pg_stat_activity WHERE pid IN (
    SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND classid = {MARK} AND objid = %s AND objsubid = 2
)"""
_WORKING = f"SELECT 1 {_OF_SESSION} AND state !~ '^idle' AND wait_event_type IS DISTINCT FROM 'Client'"

_STOPPED = "PostgreSQL stopped answering"
_NEVER_ANSWERED = "PostgreSQL took a connection and did not answer. If a pooler is in front, it may be full"

# The marks of connections that were given up. Their backends keep their locks until they are ended.
_abandoned: set[int] = set()
_full_until = 0.0


def is_disk_full() -> bool:
    """Whether the server has lately refused a write of this process for lack of room."""
    return time.monotonic() < _full_until


class Connection(psycopg.Connection[Any]):
    _mark = _pid = 0
    _conninfo = ""

    @classmethod
    def connect(cls, conninfo: str = "", **options: Any) -> Self:
        self, mark = super().connect(conninfo, **options), 1 + secrets.randbelow(2**31 - 1)
        try:
            [(pid, *_)] = self.execute(_INTRODUCE, [MARK, mark]).fetchall()
            for lost in _abandoned.copy():
                with suppress(psycopg.errors.InsufficientPrivilege):
                    self.execute(f"SELECT pg_terminate_backend(pid) {_OF_SESSION}", [lost])
                _abandoned.discard(lost)
        except BaseException:
            self.close()
            raise
        self._mark, self._pid = mark, pid
        self._conninfo = make_conninfo(self.info.dsn, password=self.info.password or None)
        return self

    @property
    def is_pooled(self) -> bool:
        """A pooler makes up the process id that it greets its clients with."""
        return self._pid != self.info.backend_pid

    def has_own_session(self) -> bool:
        """Not so in a pooler's transaction mode, where locks, cursors and prepared statements would mix."""
        if not self.is_pooled:
            return True
        with closing(Connection.connect(self._conninfo, autocommit=True)) as other:
            now = [
                each.execute("SELECT pg_backend_pid()", prepare=False).fetchone() for each in (self, other)
            ]
            return self._pid != other._pid and now == [(self._pid,), (other._pid,)]

    @cached_property
    def cursor_for(self) -> Callable[[str], psycopg.Cursor[Any]]:
        """One for each statement, since a cursor remembers how to convert its values. It prepares them."""
        return lru_cache(maxsize=64)(lambda _: psycopg.Cursor(self))

    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        global _full_until
        try:
            return super().wait(self._watched(gen), *args, **kwargs)
        except psycopg.errors.DiskFull:
            _full_until = time.monotonic() + FULL_SECONDS
            raise

    def _watched(self, gen: PQGen[T]) -> PQGen[T]:
        """psycopg resumes this several times a second, whether or not the socket is ready."""
        heard_at = sure_at = time.monotonic()
        try:
            wanted = next(gen)
            while True:
                ready = yield wanted
                if not ready and time.monotonic() - heard_at > SILENT_SECONDS:
                    if is_working := self._is_server_working():
                        sure_at = time.monotonic()
                    elif is_working is None:
                        is_working = time.monotonic() - sure_at < POOLED_SILENT_SECONDS
                    # The answer may have come while the server was being asked.
                    if not is_working and not (ready := (yield wanted)):
                        self._abandon()
                        raise psycopg.OperationalError(_STOPPED if self._mark else _NEVER_ANSWERED)
                    heard_at = time.monotonic()
                elif ready:
                    heard_at = sure_at = time.monotonic()
                wanted = gen.send(ready)
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    def _is_server_working(self) -> bool | None:
        """None when a pooler takes the question and does not answer it."""
        if not self._mark:
            return False
        try:
            with closing(_Probe.connect(self._conninfo, autocommit=True)) as probe:
                return bool(probe.execute(_WORKING, [self._mark]).fetchall())
        except psycopg.errors.ConnectionTimeout:
            return False
        except TimeoutError:
            return None if self.is_pooled else False
        except psycopg.OperationalError:  # a server with no connection to spare is still there
            return pq.PGconn.ping(self._conninfo.encode()) == pq.Ping.OK

    def _abandon(self) -> None:
        self.pgconn.finish()
        if self._mark:
            _abandoned.add(self._mark)
        if pool := getattr(self, "_pool", None):
            pool.drain()  # its idle connections went the same way


class _Probe(psycopg.Connection[Any]):
    def wait(self, gen: PQGen[T], *args: Any, **kwargs: Any) -> T:
        try:
            return super().wait(gen, timeout=SILENT_SECONDS)
        except psycopg.errors._WaitTimeout:
            raise TimeoutError from None
