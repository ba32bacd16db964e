"""Restoring: make the tables as they were when the backup was made, fill them, and migrate from there."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from django.core.management import call_command
from django.db import connection, transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader
from django.utils import timezone

from accounts.models import Tenant
from audit.models import Event
from audit.proof import sealing
from audit.proof.formats import Unproven
from audit.proof.verify import verify
from audit.rebuild import rebuild_search
from dispatch.actions import recover
from dispatch.calls.recovery import Write, lost_writes
from dispatch.models import Freeze
from secondkey.keyfile import Keys
from secondkey.operations.backup import tables, targets
from secondkey.operations.backup.archive import Damaged
from secondkey.operations.backup.saving import Contents, check_known
from secondkey.operations.backup.since import Since, read_since
from secondkey.operations.backup.tombstones import Of, Tombstones
from secondkey.operations.backup.withdrawals import WHY_FROZEN, withdraw_again
from secondkey.operations.conversion import convert
from secondkey.operations.erasure import erase_again
from secondkey.operations.keys import holding, matching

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
    since: Since
    withdrawn: Counter[str]
    tenants: list[str]
    lost: list[Write]
    freezes: list[Freeze]  # apart from the restore's own
    has_gaps: bool  # the replaced database did not see all that followed the backup


def check(backup: Backup) -> None:
    """Read it to the end, and touch no database."""
    backup.read_tables(lambda _table, _columns, rows: sum(1 for _ in rows))


def restore(backup: Backup, *, replace: bool, actor: str) -> Restored:
    made_at = datetime.fromisoformat(backup.contents.made_at)
    since = Since(Tombstones(made_at))

    def last_look() -> None:
        nonlocal since
        since = read_since(backup.contents.made_at, backup.keys)

    with targets.replaced(backup.keys, even_with_data=replace, last_look=last_look) as set_aside:
        holding.use(backup.keys)
        _fill(backup)
        call_command("migrate", verbosity=0, skip_checks=True)
        matching.check(backup.keys)
        convert(index=False)
        has_gaps, lost = _has_gaps(since, made_at), lost_writes(since.writes)
        doubts, tenants = Counter[str](), list(Tenant.objects.order_by("name").values_list("name", flat=True))
        for tenant in tenants:
            doubts.update(
                recover(tenant, backup.contents.made_at, backup.contents.release, since, lost, actor=actor)
            )
        withdrawn = withdraw_again(since, actor=actor)
        for tenant in tenants:
            withdrawn["events erased"] += _index_and_erase(tenant, since, actor)
        if not since.is_known or since.unread:
            since.tombstones.add(Of.GAP, "", at=timezone.now())
        since.tombstones.save()
        freezes = [each for each in Freeze.objects.order_by("tenant", "id") if each.reason != WHY_FROZEN]
    convert()  # whatever could not be done inside a transaction
    return Restored(doubts, set_aside, since, +withdrawn, tenants, lost, freezes, has_gaps)


def _has_gaps(since: Since, made_at: datetime) -> bool:
    """A log that lacks the backup's last event parted from it earlier, or is an older copy."""
    last = Event.objects.filter(at__lt=made_at).values_list("payload_hash", flat=True).last()
    return bool(since.tombstones.binding(Of.GAP)) or (last is not None and last not in since.last_events)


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


def _index_and_erase(tenant: str, since: Since, actor: str) -> int:
    erased = 0
    # A log that was tampered with is evidence: it is restored as it is, and `audit_findings` says so.
    with suppress(Unproven):
        rebuild_search(tenant)
        sealing.catch_up(tenant, seconds=float("inf"))
        erased = erase_again(
            tenant,
            call_ids=since.erased_calls,
            payload_hashes=since.tombstones.binding(Of.ERASED_EVENT),
            runs=since.tombstones.binding(Of.ERASED_RUN),
            meter_ids=list(since.tombstones.binding(Of.ERASED_METER)),
            actor=actor,
        )
    return erased
