"""The events of replays, backups and the instance's keys, each with the type of its payload."""

from typing import NotRequired, TypedDict

from audit.events import Event, Kind


class PolicyReplayed(TypedDict):
    draft: str  # its hash
    since: str


class BackupMade(TypedDict):
    backup_at: str
    encrypted: bool


class KeysRotated(TypedDict):
    purpose: str
    key: str  # its fingerprint
    public_key: NotRequired[str]  # of a signing key


POLICY_REPLAYED = Event[PolicyReplayed](Kind.POLICY_REPLAYED)
BACKUP_MADE = Event[BackupMade](Kind.BACKUP_MADE)
KEYS_ROTATED = Event[KeysRotated](Kind.KEYS_ROTATED)
