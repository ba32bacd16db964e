"""Writing events."""

import hashlib
import secrets
from typing import Any

import rfc8785
from django.db import connection

from audit.events import Kind
from audit.models import Event


def record(kind: Kind, tenant: str, actor: str, payload: dict[str, Any], *, call_id: str = "") -> None:
    """Append an event, in the transaction that makes the change it describes.

    `actor` is `agent:NAME`, `user:NAME`, `cli` or `gateway`.
    """
    if not connection.in_atomic_block:
        raise RuntimeError("An event must commit together with the change it describes.")
    text, salt = rfc8785.dumps(payload), secrets.token_bytes(16)
    Event.objects.create(
        tenant=tenant,
        kind=kind,
        actor=actor,
        call_id=call_id,
        payload=text.decode(),
        salt=salt.hex(),
        payload_hash=hashlib.sha256(salt + text).hexdigest(),
    )
