"""Restoring: make the tables as they were when the backup was made, fill them, and migrate from there."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from accounts.models import Tenant
from audit.proof import sealing
from audit.proof.formats import Unproven
from audit.proof.verify import verify
from audit.rebuild import rebuild_search
from secondkey.backup import tables, targets
from secondkey.backup.archive import Damaged
from secondkey.backup.doubts import doubt_open_writes
from secondkey.backup.saving import Contents, check_known
from secondkey.keyfile import Keys
from secondkey.keys import holding, matching

Loader = Callable[[str, list[str], Iterator[list[Any]]], int]  # table, columns and rows; says how many


class Backup:
    """A backup's records, to be read once."""

    def __init__(self, records: Iterator[Any]) -> None:
        self._records = records
        first: Any = next(records, None)
        try:
            self.contents = Contents(first["made_at"], first["release"])
            self.migrations = [(app, name) for app, name in first["migrations"]]
            check_known(self.migrations, MigrationLoader(None), "backup")
            self.keys = Keys(**first["keys"])
        except (KeyError, TypeError, ValueError) as error:
            raise Damaged from error

    def read_tables(self, take: Loader) -> None:
        heading = next(self._records, None)

        def rows() -> Iterator[list[Any]]:
            nonlocal heading
            while isinstance(heading := next(self._records, None), list):
                yield heading

        while isinstance(heading, dict) and "table" in heading:
            table = heading["table"]
            self.contents.counts[table] = take(table, heading["columns"], rows())
        if heading != {"counts": self.contents.counts} or next(self._records, None) is not None:
            raise Damaged


@dataclass
class Restored:
    doubts: Counter[str]
    set_aside: list[Path]


def check(backup: Backup) -> None:
    """Read it to the end, and touch no database."""
    backup.read_tables(lambda _table, _columns, rows: sum(1 for _ in rows))


def restore(backup: Backup, *, replace: bool, had_keys: bool, actor: str) -> Restored:
    """Without `had_keys`, keys.json was made only by this command's start, and is not worth keeping."""
    with targets.replaced(backup.keys, even_with_data=replace, keep_keys=had_keys) as set_aside:
        holding.use(backup.keys)
        _fill(backup)
        call_command("migrate", verbosity=0, skip_checks=True)
        matching.check(backup.keys)
        doubts = Counter[str]()
        for tenant in Tenant.objects.values_list("name", flat=True):
            doubts.update(doubt_open_writes(tenant, backup.contents, actor=actor))
            _index(tenant)
    return Restored(doubts, set_aside)


def audit_findings() -> list[str]:
    tenants = Tenant.objects.values_list("name", flat=True)
    return [f"{tenant}: {finding}" for tenant in tenants for finding in verify(tenant).findings]


def _fill(backup: Backup) -> None:
    executor = MigrationExecutor(connection)
    graph, applied = executor.loader.graph, set(backup.migrations)
    latest = [
        (app, name)
        for app, name in backup.migrations
        if not any(
            child.key in applied and child.key[0] == app for child in graph.node_map[app, name].children
        )
    ]
    registry = executor.migrate(latest).apps
    models = {model._meta.db_table: model for model in registry.get_models(include_auto_created=True)}

    def take(table: str, columns: list[str], rows: Iterator[list[Any]]) -> int:
        if table not in models:
            raise Damaged(f"The backup has a table, {table!a}, that its migrations do not make.")
        with transaction.atomic():
            count = tables.load(models[table], columns, rows)
            if connection.vendor == "postgresql":
                # Checks that are still pending would stop a later migration from altering the table.
                connection.check_constraints()
        return count

    backup.read_tables(take)


def _index(tenant: str) -> None:
    # A log that was tampered with is evidence: it is restored as it is, and `audit_findings` says so.
    with suppress(Unproven):
        rebuild_search(tenant)
        sealing.catch_up(tenant, seconds=float("inf"))
