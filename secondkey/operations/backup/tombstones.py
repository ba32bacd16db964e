"""What was taken away, in a form that outlives a restore.

A backup may lack the row that a withdrawal is about, and a later backup have it. So each restore keeps
every tombstone that it met, for the next one.
"""

from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from secondkey.models import Tombstone

# The actor of what a restore carries over. The next one must not take that for something new.
RESTORE = "restore"
# A change is stamped before it commits, so a backup may lack one that is a little older than itself.
UNDER_WAY = timedelta(minutes=1)


class Of(StrEnum):
    """Each with its subject and its value."""

    # These have the time of the latest change, and bind only the backups from before it.
    USER = "user"  # tenant/name/field: what it came to hold
    AGENT = "agent"  # likewise
    TENANT = "tenant"  # name: whether it requires a second factor
    SECRET = "secret"  # tenant/name: its value's keyed hash, or None if it was removed
    SECRETS = "secrets"  # tenant: the names that were left, where the log no longer says which went
    GAP = "gap"  # blank: a restore had no database to carry anything over from

    # These bind any backup.
    BEARER = "bearer"  # hash: {revoked, expires_at}
    ALIASES = "aliases"  # tenant/name: every id that the user has had
    USED_CODES = "used codes"  # tenant/name/factor: the mask
    CANCELLED_RUN = "cancelled run"  # id
    LABELS = "labels"  # a run's id: its labels
    ERASED_EVENT = "erased event"  # its payload's hash
    ERASED_CALL = "erased call"  # id
    ERASED_RUN = "erased run"  # id: whether it lost its name too
    ERASED_METER = "erased meter"  # id

    # These are kept only while the database has no place for them.
    FREEZE = "freeze"  # tenant/scope/target: its fields
    QUARANTINE = "quarantine"  # tenant/tool/pin: its fields
    WRITE = "write"  # a call's id: {status, started}


class Tombstones:
    def __init__(self, backup_at: datetime) -> None:
        self._from = backup_at - UNDER_WAY
        self._all: dict[str, dict[str, Tombstone]] = {kind: {} for kind in Of}

    def add(self, kind: str, subject: str, value: Any = None, at: datetime | None = None) -> None:
        """It replaces an earlier one. Of two for the same change, the first was made closer to it."""
        known = self._all[kind].get(subject)
        if not (known and known.at and at and known.at >= at):
            self._all[kind][subject] = Tombstone(kind=kind, subject=subject, value=value, at=at)

    def add_stored(self, rows: Iterable[Any]) -> None:
        for row in rows:
            self.add(row.kind, row.subject, row.value, row.at)

    def binding(self, kind: Of) -> dict[str, Any]:
        """The values of those that bind this backup, by subject."""
        return {
            subject: each.value
            for subject, each in self._all[kind].items()
            if each.at is None or each.at >= self._from
        }

    def drop(self, kind: Of, subject: str) -> None:
        self._all[kind].pop(subject, None)

    def save(self) -> None:
        """Beside those of the backup's own that are about something else."""
        for row in Tombstone.objects.all():
            if row.subject not in self._all[row.kind]:
                self.add_stored([row])
        Tombstone.objects.all().delete()
        Tombstone.objects.bulk_create(
            (each for some in self._all.values() for each in some.values()), batch_size=1000
        )


def factor_name(factor: Any) -> str:
    return f"{factor.type} {factor.created_at.timestamp()}"


def login_name(login: Any) -> str:
    return f"{login.provider} {login.uid}"
