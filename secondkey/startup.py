"""Getting Django and the database ready, for any command."""

import fcntl
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, connections
from django.db.migrations.executor import MigrationExecutor

from secondkey import instance, keyfile
from secondkey_common.errors import NotFound, Refusal

MIGRATION_LOCK = 0x5EC0_4DCE  # any number that no other user of this PostgreSQL database locks


@cache
def set_up_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "secondkey.settings"
    # Connections are only ever used by threads. Django's own store first asks, each time, for an event loop.
    connections._connections = threading.local()  # type: ignore[attr-defined]
    django.setup()
    import secondkey.celery  # noqa: F401 - makes it the default Celery app
    from secondkey.operations import telemetry

    telemetry.start()


def open_data(*, create: bool = False) -> None:
    """Migrate the database if it needs it. Safe when several processes start together.

    Only with `create` is an instance made where there is none.
    """
    set_up_django()
    is_new = create and not instance.has_database()
    if is_new:
        instance.make_folder()
        keyfile.load_or_create(settings.DATA_FOLDER / keyfile.NAME)
    else:
        instance.require()
    _open()
    if is_new:
        sys.stderr.write(f"Made a new instance in {instance.place()}.\n")


@cache
def _open() -> None:
    _refuse_shared_sessions()
    with _only_one_process():
        from accounts.models import Tenant
        from secondkey.operations.conversion import convert
        from secondkey.operations.keys.holding import check_none_running, hold_keys

        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            check_none_running()
            call_command("migrate", verbosity=0, skip_checks=True)
        hold_keys()
        convert()
        Tenant.objects.get_or_create(name="default")


def _refuse_shared_sessions() -> None:
    if connection.vendor != "postgresql":
        return
    connection.ensure_connection()
    with connection.wrap_database_errors:
        if not connection.connection.has_own_session():
            raise Refusal(
                "SECONDKEY_DATABASE_URL leads to a pooler that shares sessions between connections. "
                "Connect to PostgreSQL itself, or set `pool_mode = session` for this database."
            )


@contextmanager
def _only_one_process() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            # A statement that waited for the lock would hold a snapshot, and keep old rows from VACUUM.
            while not cursor.execute("SELECT pg_try_advisory_lock(%s)", [MIGRATION_LOCK]).fetchone()[0]:
                time.sleep(0.1)
            try:
                yield
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])
    else:
        with (settings.DATA_FOLDER / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield


def open_tenant(name: str, *, create: bool = False) -> str:
    """Open the database, and check that the tenant exists. `create` is for commands that set up."""
    open_data(create=create and name == "default")  # a new instance would have no other
    from accounts.models import Tenant

    if not Tenant.objects.filter(name=name).exists():
        raise NotFound(f"There is no tenant named {name!r}. Add it with: secondkey tenant add {name}")
    return name
