"""Making a backup. It reads one snapshot and takes no lock that a writer needs."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from accounts.models import Tenant
from audit import rows
from audit.log import record
from audit.proof.formats import timestamp
from secondkey import events, keyfile
from secondkey.operations.backup import archive, tables
from secondkey.operations.keys import matching
from secondkey_common.errors import Refusal


@dataclass
class Contents:
    made_at: str
    release: str
    counts: dict[str, int] = field(default_factory=dict)  # rows, by table


def save(path: Path, passphrase: str | None) -> Contents:
    """The database is copied as it stands and never migrated, so a new release can back up an old one's."""
    contents = Contents(timestamp(timezone.now()), version("secondkey"))
    own = keyfile.fingerprint(keyfile.load(matching.key_file()).hashing)
    with rows.snapshot():
        archive.write(path, _records(contents), passphrase, instance=own)
    return contents


@transaction.atomic
def record_backup(contents: Contents, *, encrypted: bool, actor: str) -> None:
    for tenant in Tenant.objects.values_list("name", flat=True):
        payload = events.BackupMade(backup_at=contents.made_at, encrypted=encrypted)
        record(events.BACKUP_MADE, tenant, actor, payload)


def _records(contents: Contents) -> Iterator[Any]:
    keys = keyfile.load(matching.key_file())
    matching.check(keys)  # inside the snapshot, so that a rotation cannot come between them
    loader = MigrationLoader(connection)
    applied = sorted(loader.applied_migrations)
    models = tables.copied(loader.project_state([each for each in applied if each in loader.graph]).apps)
    apps = {model._meta.app_label for model in models}
    migrations = [each for each in applied if each[0] in apps]
    check_known(migrations, loader, "database")

    yield {
        "made_at": contents.made_at,
        "release": contents.release,
        "migrations": migrations,
        "keys": asdict(keys),
    }
    for model in models:
        table = model._meta.db_table
        yield {"table": table, "columns": tables.columns(model)}
        contents.counts[table] = 0
        for row in tables.read(model):
            contents.counts[table] += 1
            yield row
    yield {"counts": contents.counts}


def check_known(migrations: list[tuple[str, str]], loader: MigrationLoader, what: str) -> None:
    if unknown := [f"{app}.{name}" for app, name in migrations if (app, name) not in loader.graph]:
        raise Refusal(
            f"This {what} is from a later release: it has the migration {unknown[0]}. Upgrade Secondkey."
        )
