"""A query's total, for auditors. `request.auth` is a viewer whose role has already been checked."""

from dataclasses import asdict
from typing import Any

from django.http import HttpRequest
from ninja import Router

from audit.search.plan import plan
from secondkey.analysis import totals

router = Router(tags=["Audit"])


@router.get("")
def read_total(request: HttpRequest, q: str = "") -> dict[str, Any]:
    """Adds up the query's `total:` by status and currency, as `{"of", "sums", "matches", "without", "gaps"}`.
    A `sum` is text, in minor units if it has a `currency`. The total is whole if `gaps` is empty. A query
    that would read too many calls gets 413."""
    return asdict(totals.for_a_request(plan(request.auth.tenant_id, q)))  # type: ignore[attr-defined]
