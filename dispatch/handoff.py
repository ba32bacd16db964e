"""Handing an `external` call to its agent, once, and taking its report."""

import hmac
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.vault import keyed_hash
from audit.errors import Forbidden, Outdated
from dispatch import claims, execution, finishing, pipeline, transitions
from dispatch.answers import is_claimable
from dispatch.kinds.base import Failure, Success
from dispatch.models import Call, Status
from dispatch.work import Work


def claim(call: Call) -> dict[str, Any]:
    """Pass the gate now, and give out what was approved. Only one request ever gets it."""
    started = pipeline.advance(call.id, for_client=True) if is_claimable(call) else None
    if started is None or (started.status, started.lease) != (Status.RUNNING, claims.CLIENT):
        raise Outdated("This call is not waiting to be claimed. Get it again to see how it stands.")
    work = Work.as_started(started)
    return {
        "claim": _token(started),
        "arguments": work.variables["args"],
        "principal": started.principal,
        "idempotency_key": work.idempotency_key,
        "timeout": work.tool.config.timeout,
    }


@transaction.atomic
def report(call: Call, token: str, outcome: Success | Failure) -> Call:
    """Reporting twice is harmless. A report that comes after the timeout settles an `unknown` write."""
    call = transitions.lock(call.id)
    if not hmac.compare_digest(token.encode(), _token(call).encode()):
        raise Forbidden("That is not the claim that this call was given out under.")
    is_certain = isinstance(outcome, Success) or outcome.no_effect
    if call.status == Status.RUNNING or (call.status == Status.UNKNOWN and is_certain):
        work = Work.as_started(call)
        work.timings["run_ms"] = (timezone.now() - call.changed_at).total_seconds() * 1000
        execution.conclude(work, outcome)
    elif is_certain:
        finishing.note_if_contradicted(call, succeeded=isinstance(outcome, Success))
    return call


def _token(call: Call) -> str:
    return keyed_hash("claim", call.id)
