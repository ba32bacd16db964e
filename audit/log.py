"""Writing events."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from typing import Any

import rfc8785
from django.conf import settings
from django.db import connection
from django.utils import timezone

from audit import payloads, rows
from audit.events import Event, Payload
from audit.proof import formats
from secondkey_common import plain_sql

_INSERT = """
    INSERT INTO audit_event (tenant, kind, at, actor, call_id, payload, salt, payload_hash, mac)
    VALUES (%s, %s, %s, %s, %s, %s, '', %s, %s)
"""
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


class Serialized(dict[str, Any]):
    """A large member of a payload, serialized once and before the transaction. It must not change."""

    def __init__(self, value: dict[str, Any]) -> None:
        super().__init__(value)
        self.canonical = rfc8785.dumps(value)


def _canonical(payload: Mapping[str, Any]) -> bytes:
    if not any(isinstance(value, Serialized) for value in payload.values()):
        return rfc8785.dumps(payload)
    members = (
        rfc8785.dumps(name)
        + b":"
        + (value.canonical if isinstance(value, Serialized) else rfc8785.dumps(value))
        for name, value in sorted(payload.items(), key=lambda member: member[0].encode("utf-16-be"))
    )
    return b"{" + b",".join(members) + b"}"


def record(event: Event[Payload], tenant: str, actor: str, payload: Payload, *, call_id: str = "") -> None:
    """Append an event, in the transaction that makes the change it describes.

    `actor` is `agent:NAME`, `user:NAME`, `cli`, `cli:NAME`, `gateway` or `restore`.
    """
    if not connection.in_atomic_block:
        raise RuntimeError("An event must commit together with the change it describes.")
    text, salt = _canonical(payload), secrets.token_hex(16)
    at, payload_hash = formats.timestamp(timezone.now()), formats.salted_hash(salt, text)
    actor = _UNSTORABLE.sub("\ufffd", actor[:200])
    mac = mac_of(formats.leaf(tenant, event.kind, at, actor, call_id, payload_hash), None)
    stored_at, encrypted = rows.stored_time(at), payloads.stored(salt, text.decode())
    plain_sql.execute(
        _INSERT, tenant, str(event.kind), stored_at, actor, call_id, encrypted, payload_hash, mac
    )


def is_genuine(row: rows.Row) -> bool:
    """Whether an event is as the gateway wrote it, apart from a payload that is marked as erased."""
    erased = row.position is not None and row.erased_by is not None and not row.payload
    whole = row.erased_by is None and row.payload_matches()
    return (whole or erased) and row.mac == mac_of(row.leaf(), row.position)


def mac_of(leaf: bytes, position: int | None) -> str:
    """Proof that the gateway wrote this event, and put it at this position.

    It stops the sealer from signing a row that someone added to the table, and lets `verify` name the
    very event that was touched, where the tree alone could only say that one was.
    """
    message = f"{position} ".encode() + leaf
    return hashlib.blake2b(
        message, key=settings.HASHING_KEY, person=b"audit event", digest_size=16
    ).hexdigest()
