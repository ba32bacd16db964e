"""Adding committed events to their tenant's tree, and signing the result."""

import json
import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.utils import timezone

from audit import rows
from audit.log import is_genuine, mac_of
from audit.models import Head, Node
from audit.proof import formats, merkle
from audit.proof.formats import Unproven
from audit.rows import Row
from audit.search import indexing
from audit.signals import checkpoint_signed

logger = logging.getLogger(__name__)

# Small, because on SQLite calls wait for the write lock while a batch is sealed.
BATCH = 90
_public_key = lru_cache(maxsize=16)(formats.public_key)


def public_keys() -> list[str]:
    """The one in use, then the retired ones."""
    return [_public_key(seed) for seed in settings.SIGNING_KEYS]


def read_head(head: Head, keys: Sequence[str] = ()) -> tuple[dict[str, Any] | None, merkle.Tree]:
    """The latest checkpoint, and the tree that it signed."""
    if not head.checkpoint:
        return None, merkle.Tree()
    try:
        checkpoint = formats.read_document(head.checkpoint.encode())
        frontier = [bytes.fromhex(part) for part in head.frontier.split()]
    except ValueError:
        raise Unproven("The latest checkpoint cannot be read.") from None
    formats.check_signature(checkpoint, formats.CHECKPOINT, keys or public_keys())
    tree = merkle.Tree(checkpoint["size"], frontier)
    whole = len(frontier) == tree.size.bit_count() and all(len(part) == 32 for part in frontier)
    if not whole or checkpoint["tenant"] != head.tenant or tree.root.hex() != checkpoint["root"]:
        raise Unproven("The stored tree is not the one that the latest checkpoint signed.")
    return checkpoint, tree


def latest_checkpoint(tenant: str, keys: Sequence[str] = ()) -> dict[str, Any] | None:
    return read_head(Head.objects.filter(tenant=tenant).first() or Head(tenant), keys)[0]


@contextmanager
def locked(tenant: str) -> Iterator[Head]:
    """A transaction in which nobody else seals, indexes or erases this tenant's events."""
    with transaction.atomic():
        heads = Head.objects.select_for_update()
        yield heads.filter(tenant=tenant).first() or heads.get_or_create(tenant=tenant)[0]


def tenants_behind() -> list[str]:
    with connection.cursor() as cursor:
        cursor.execute("SELECT DISTINCT tenant FROM audit_event WHERE position IS NULL")
        return [tenant for (tenant,) in cursor.fetchall()]


def unsealed(tenant: str, limit: int) -> list[Row]:
    # By what is unsealed rather than by the last id seen: on PostgreSQL, events commit out of id order.
    return rows.select("tenant = %s AND position IS NULL ORDER BY id LIMIT %s", [tenant, limit])


def catch_up(tenant: str, *, seconds: float) -> bool:
    """Seal and index what is waiting. Says whether it got to the end in time."""
    deadline = time.monotonic() + seconds
    while unsealed(tenant, 1):
        with locked(tenant) as head:
            batch = unsealed(tenant, BATCH)
            seal(head, batch)
        if len(batch) < BATCH:
            break
        if time.monotonic() > deadline:
            return False
        time.sleep(0.001)  # lets a waiting call take the write lock
    return True


def seal(head: Head, batch: list[Row]) -> list[Row]:
    """Give each event its position, and make it searchable. The caller holds the lock."""
    _, tree = read_head(head)
    if rows.between(head.tenant, tree.size, tree.size + 1):
        raise Unproven("The log has events past its latest checkpoint.")
    copies, placed, nodes = _copies(batch), [], []
    for row in batch:
        if row.id in copies or not is_genuine(row):
            logger.error("Event %s was not written by the gateway. Run: secondkey audit verify", row.id)
            placed.append(row._replace(position=-1))
        else:
            leaf = row.leaf()
            placed.append(row._replace(position=tree.size, mac=mac_of(leaf, tree.size)))
            nodes += tree.append(merkle.leaf_hash(leaf), report_from=Node.LOWEST)
    _store_positions(placed)
    if sealed := [row for row in placed if row.position >= 0]:
        store_tree(head, tree, nodes)
        indexing.index(head.tenant, sealed)
    return sealed


def store_tree(head: Head, tree: merkle.Tree, nodes: list[merkle.Subtree]) -> None:
    new_nodes = [(head.tenant, node.height, node.number, node.hash.hex()) for node in nodes]
    rows.insert("audit_node", ["tenant", "height", "number", "hash"], new_nodes)
    statement = {
        "format": formats.CHECKPOINT,
        "tenant": head.tenant,
        "size": tree.size,
        "root": tree.root.hex(),
        "at": formats.timestamp(timezone.now()),
    }
    checkpoint = formats.sign(statement, settings.SIGNING_KEYS[0])
    head.checkpoint, head.frontier = json.dumps(checkpoint), " ".join(part.hex() for part in tree.frontier)
    head.save(force_update=True)
    checkpoint_signed.send(None, tenant=head.tenant, checkpoint=checkpoint)


def _copies(batch: list[Row]) -> set[int]:
    """Rows that repeat another. A copy of a true event has a true MAC, but no two salts are alike."""
    condition, ids = rows.one_of("id", [row.id for row in batch])
    found = rows.select(
        f"""{condition} AND EXISTS (
            SELECT 1 FROM audit_event AS twin
            WHERE twin.call_id = event.call_id AND twin.at = event.at
                AND twin.payload_hash = event.payload_hash AND (twin.id < event.id OR twin.position >= 0)
        )""",
        ids,
    )
    return {row.id for row in found}


def _store_positions(placed: list[Row]) -> None:
    if not placed:
        return
    with connection.cursor() as cursor:
        cursor.execute(
            f"""WITH placed (id, position, mac) AS (VALUES {", ".join(["(%s, %s, %s)"] * len(placed))})
            UPDATE audit_event SET position = placed.position, mac = placed.mac
            FROM placed WHERE audit_event.id = placed.id""",
            [value for row in placed for value in (row.id, row.position, row.mac)],
        )
