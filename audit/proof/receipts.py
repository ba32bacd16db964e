"""Issuing a receipt: a call's events, each with its path to a signed root."""

from functools import cache
from typing import Any

from django.conf import settings

from audit import rows, upkeep
from audit.models import Node
from audit.proof import formats, merkle, records_check, sealing
from audit.proof.checking import check_receipt, summarize
from audit.proof.formats import Unproven
from audit.rows import Row
from audit.trace import events_of
from secondkey_common.errors import NotFound, Unavailable

_ADVICE = "Run: secondkey audit verify"


def issue_receipt(tenant: str, call_id: str) -> dict[str, Any]:
    """It is checked before it is returned, so the gateway never signs for an altered log."""
    if not (known := events_of(tenant, call_id)):
        raise NotFound("There is no such call.")
    warning = upkeep.bring_up_to_date(tenant)
    with rows.snapshot():
        events = rows.of_calls(tenant, [call_id], repeats=True).get(call_id, [])
        if len(events) < len(known):
            raise Unavailable(f"The call's events are not all sealed. {warning}".strip(), seconds=2)
        try:
            receipt = formats.sign(_assemble(tenant, call_id, events), settings.SIGNING_KEYS[0])
            check_receipt(receipt, sealing.public_keys())
        except Unproven as error:
            raise Unproven(f"No receipt can be issued. {error} {_ADVICE}") from error
    return receipt


def _assemble(tenant: str, call_id: str, events: list[Row]) -> dict[str, Any]:
    if not (checkpoint := sealing.latest_checkpoint(tenant)):
        raise Unproven("The log has no checkpoint.")
    # Paths cannot show that a row has gone from the table, but a record made while it was there can.
    if disagreement := records_check.disagreement(tenant, events):
        raise Unproven(disagreement)

    @cache
    def subtree(height: int, number: int) -> bytes:
        if height < Node.LOWEST:
            leaves = rows.between(tenant, number << height, (number + 1) << height)
            return merkle.root_of(merkle.leaf_hash(row.leaf()) for row in leaves)
        node = Node.objects.filter(tenant=tenant, height=height, number=number).first()
        try:
            return bytes.fromhex(node.hash if node else "")
        except ValueError:
            return b""

    def proven(row: Row) -> dict[str, Any]:
        path = merkle.inclusion_path(row.position, checkpoint["size"], subtree)
        return {**as_evidence(row), "path": [step.hex() for step in path]}

    erasures = rows.at_positions(tenant, list({row.erased_by for row in events if row.erased_by is not None}))
    proven_events = [proven(row) for row in events]
    return {
        "format": formats.RECEIPT,
        "tenant": tenant,
        "call": call_id,
        "summary": summarize(proven_events),
        "events": proven_events,
        "erasures": [proven(row) for row in erasures],
        "checkpoint": checkpoint,
    }


def as_evidence(row: Row) -> dict[str, Any]:
    """All that is needed to make the event's leaf, and to check its payload."""
    return {
        "position": row.position,
        "kind": row.kind,
        "at": row.at,
        "actor": row.actor,
        "call": row.call_id,
        "payload_hash": row.payload_hash,
        "salt": row.salt or None,
        "payload": row.data(),
    }
