"""Looking at the resource. A write's last look is made while it holds the resource's claim."""

from dataclasses import asdict

from dispatch import claims, endings
from dispatch.endings import Ending
from dispatch.kinds.base import Failure, Inspection, Session
from dispatch.leases import Lease
from dispatch.retries import patiently
from dispatch.values.strict import sanitize
from dispatch.work import Work

MAX_LOOKS = 3


class Parked(Exception):
    """Another write has the resource, so this call has been parked until it is done."""


def inspect_under_claim(work: Work, session: Session, lease: Lease) -> Ending | None:
    """Leave the inspection on the call, or say why the call cannot go on."""
    call = work.call
    known_id = work.tool.kind.resource_id(work.variables)
    expected = claims.resource_key(call.tenant_id, sanitize(known_id)) if known_id else call.resource_key
    for _ in range(MAX_LOOKS):
        if call.is_write and expected and not claims.take_or_park(call, {expected: 1}):
            raise Parked
        found = inspect(work, session, lease)
        if found is None:
            return endings.NOT_FOUND_OR_FORBIDDEN
        if isinstance(found, Failure):
            return endings.before_running(found)
        call.inspection = asdict(found)
        call.resource_key = claims.resource_key(call.tenant_id, found.id)
        if not call.is_write or call.resource_key == expected:
            return None
        expected = call.resource_key
    return endings.STALE


def inspect(work: Work, session: Session, lease: Lease) -> Inspection | Failure | None:
    with work.timed("inspect_ms"):
        found = patiently(work, lease, session.inspect)
    return Inspection(**sanitize(asdict(found))) if isinstance(found, Inspection) else found
