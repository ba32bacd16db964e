"""One call's events, as its page and the API show them."""

from typing import Any

from audit import rows
from audit.rows import Row


def events_of(tenant: str, call_id: str) -> list[dict[str, Any]]:
    """In the log's order, the last second's unsealed events included. An erased payload is `{}`."""
    if not call_id or "\0" in call_id:
        return []
    found = [row for row in rows.select("call_id = %s", [call_id]) if row.tenant == tenant]
    sealed = [row for row in found if row.position is not None and row.position >= 0]
    unsealed = [row for row in found if row.position is None]
    return [as_json(row) for row in sorted(sealed, key=lambda row: row.position) + sorted(unsealed)]


def as_json(row: Row) -> dict[str, Any]:
    return {
        "position": row.position,
        "kind": row.kind,
        "at": row.at,
        "actor": row.actor,
        "call": row.call_id,
        "payload": row.data() or {},
        "erased": row.erased_by is not None,
    }
