"""What the database holds, as the gateway can read it and as a copy shows it."""

import subprocess

from django.apps import apps

from audit.models import CallRecord
from audit.search.records import ENCRYPTED, decrypted
from tests.support.postgres import postgres_programs


def copy_of(url, folder):
    """A dump of PostgreSQL, or SQLite's files. Closing one in this process would drop its locks."""
    if url:
        return subprocess.check_output([postgres_programs() / "pg_dump", url])
    return subprocess.check_output(["cat", *folder.glob("secondkey.sqlite3*")], stdin=subprocess.DEVNULL)


def decrypted_tables():
    """Each table's rows, as one text."""
    tables = {model._meta.db_table: list(model._base_manager.values_list()) for model in apps.get_models()}
    for column in ENCRYPTED:
        stored = CallRecord.objects.values_list(column, flat=True)
        tables[CallRecord._meta.db_table] += [decrypted(column, value) for value in stored]
    return {table: repr(rows) for table, rows in tables.items()}
