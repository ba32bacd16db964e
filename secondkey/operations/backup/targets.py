"""Replacing a database whole or not at all: SQLite by a new file, PostgreSQL in one transaction."""

import os
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from django.apps import apps
from django.db import DatabaseError, connection, transaction
from django.utils import timezone

from accounts.models import DEFAULT_TENANT, Tenant
from secondkey import instance, keyfile
from secondkey.keyfile import Keys
from secondkey.models import KeyHolder, KeyMark
from secondkey.operations.backup import tables
from secondkey.operations.keys.holding import other_holders
from secondkey.operations.keys.matching import key_file
from secondkey.startup import MIGRATION_LOCK
from secondkey_common.errors import Refusal

_IN_USE = "Stop every `secondkey serve` and `secondkey worker` that uses this database, and try again."
_BESIDE = ("-wal", "-shm", "")


@contextmanager
def replaced(keys: Keys, *, even_with_data: bool, last_look: Callable[[], None]) -> Iterator[list[Path]]:
    """Inside, the connection is to an empty database. If all goes well, it and the keys take their places.

    `last_look` is called while the connection is still to the old data, if there is any, which no process
    is using. The list is, in the end, the files that were set aside.
    """
    if connection.vendor == "postgresql":
        # Before the pool opens, so that all of this process's connections can be told from others'.
        connection.settings_dict["OPTIONS"]["application_name"] = f"secondkey restore {secrets.token_hex(4)}"
    instance.make_folder()
    has_data = _has_data()
    if has_data and not even_with_data:
        raise Refusal(
            f"{connection.settings_dict['NAME']} already holds data. Restore into an empty data folder "
            "or database, or give --replace to discard what is there."
        )
    swap = _Swap(keys, keep_data=has_data, last_look=last_look if has_data else lambda: None)
    with swap.sqlite() if connection.vendor == "sqlite" else swap.postgresql():
        yield swap.kept


@dataclass
class _Swap:
    keys: Keys
    keep_data: bool
    last_look: Callable[[], None]
    kept: list[Path] = field(default_factory=list)
    suffix: str = field(default_factory=lambda: f".replaced-{timezone.now():%Y%m%dT%H%M%S.%f}")

    @contextmanager
    def sqlite(self) -> Iterator[None]:
        live = Path(connection.settings_dict["NAME"])
        draft = live.with_name(f"{live.name}.restoring")
        connection.close()
        _check_unused(live)
        self.last_look()
        connection.close()
        _remove(draft)
        draft.touch(0o600)
        connection.settings_dict["NAME"] = draft
        try:
            yield
            connection.close()  # the last to close writes the log into the file
            _check_unused(live)
            with suppress(PermissionError):  # root may be restoring for the service's own user
                os.chown(draft, live.parent.stat().st_uid, live.parent.stat().st_gid)
            self._place_keys()
            if self.keep_data:
                self._set_aside(live)
            _remove(live)
            draft.replace(live)
            keyfile.sync_folder(live.parent)
        finally:
            connection.close()
            connection.settings_dict["NAME"] = live
            _remove(draft)

    @contextmanager
    def postgresql(self) -> Iterator[None]:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [MIGRATION_LOCK])  # none may start meanwhile
            if _others_are_running():
                raise Refusal(_IN_USE)
            cursor.execute("SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = '30s'")
            self.last_look()
            ours = {model._meta.db_table for model in tables.copied(apps)} | {
                *tables.DERIVED,
                *tables.TRANSIENT,
            }
            if present := sorted(ours & set(connection.introspection.table_names())):
                cursor.execute(f"DROP TABLE {', '.join(map(connection.ops.quote_name, present))}")
            yield
            self._place_keys()

    def _place_keys(self) -> None:
        """Keys are never destroyed: some other database may need them."""
        if key_file().exists():
            if (old := keyfile.load(key_file())) == self.keys:
                return
            self.kept.append(key_file().with_name(keyfile.NAME + self.suffix))
            keyfile.write(self.kept[-1], old, replace=False)
        keyfile.write(key_file(), self.keys, replace=True)

    def _set_aside(self, live: Path) -> None:
        aside = live.with_name(live.name + self.suffix)
        for ending in _BESIDE:
            if Path(f"{live}{ending}").exists():
                Path(f"{live}{ending}").replace(f"{aside}{ending}")
        self.kept.append(aside)


def _has_data() -> bool:
    """More than merely starting makes."""
    try:
        present = set(connection.introspection.table_names())
        # A server that has only been started has logged the first admin's link.
        return any(
            (Tenant.objects.exclude(name=DEFAULT_TENANT) if model is Tenant else model._base_manager).exists()
            for model in tables.copied(apps)
            if model._meta.db_table in present and model is not KeyMark and model._meta.app_label != "audit"
        )
    except DatabaseError:
        if connection.vendor == "sqlite":
            return True  # a damaged file, which is the very time to restore
        raise


def _others_are_running() -> bool:
    """Each keeps connections open. One that has reported lately, but has none, has stopped."""
    if KeyHolder._meta.db_table not in connection.introspection.table_names() or not other_holders().exists():
        return False
    with connection.cursor() as cursor:
        cursor.execute(
            """SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND usename IS NOT NULL
            AND application_name != current_setting('application_name')"""
        )
        return cursor.fetchone() is not None


def _check_unused(database: Path) -> None:
    """In WAL mode, SQLite gives this lock only while no other connection is open."""
    if not database.exists():
        return
    try:
        with closing(sqlite3.connect(database, timeout=1, isolation_level=None)) as probe:
            probe.executescript("PRAGMA locking_mode=EXCLUSIVE; BEGIN EXCLUSIVE; ROLLBACK")
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname.startswith("SQLITE_BUSY"):
            raise Refusal(_IN_USE) from error


def _remove(database: Path) -> None:
    for ending in _BESIDE:
        Path(f"{database}{ending}").unlink(missing_ok=True)
