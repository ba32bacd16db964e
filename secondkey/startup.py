"""Getting Django and the database ready, for any command."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

MIGRATION_LOCK = 0x5EC0_4DCE  # any number that no other user of this PostgreSQL database locks


def set_up_django() -> None:
    os.environ["DJANGO_SETTINGS_MODULE"] = "secondkey.settings"
    django.setup()
    import secondkey.celery  # noqa: F401 - makes it the default Celery app
    from secondkey import telemetry

    telemetry.start()


@cache
def open_data() -> None:
    """Create or migrate the database if it needs it. Safe when several processes start together."""
    set_up_django()
    with _only_one_process():
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0, skip_checks=True)
        from accounts.models import Tenant
        from secondkey.keys.holding import hold_keys

        hold_keys()
        Tenant.objects.get_or_create(name="default")


@contextmanager
def _only_one_process() -> Iterator[None]:
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_lock(%s)", [MIGRATION_LOCK])
            try:
                yield
            finally:
                cursor.execute("SELECT pg_advisory_unlock(%s)", [MIGRATION_LOCK])
    else:
        with (settings.DATA_FOLDER / "migrate.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
