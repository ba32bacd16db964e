"""What can withdraw a call's right to run after it was proposed. Checked again just before the effect."""

from typing import NamedTuple

from django.utils import timezone

from audit import plain
from dispatch import endings
from dispatch.catalog import CURRENT_VERSION
from dispatch.endings import Ending
from dispatch.models import Call, Freeze

_COVERS = """tenant_id = %s AND (
    (scope = 'agent' AND target = %s) OR (scope = 'tool' AND target = %s)
    OR (scope = 'writes' AND %s = 'write')
)"""
_STANDING = f"""
    SELECT ({CURRENT_VERSION}), EXISTS (SELECT 1 FROM dispatch_freeze WHERE {_COVERS}), revoked_at IS NOT NULL
    FROM accounts_agentkey WHERE id = %s
"""


class Standing(NamedTuple):
    catalog_id: int | None  # of the version in force
    withdrawal: Ending | None


def standing_of(call: Call) -> Standing:
    """`call` must carry its key, agent and run as they were last read."""
    ((catalog_id, is_frozen, is_revoked),) = plain.query(
        _STANDING, call.tenant_id, *_covered(call), call.key_id
    )
    return Standing(catalog_id, _withdrawal(call, is_frozen=is_frozen, is_revoked=is_revoked))


def freeze_on(call: Call) -> Freeze | None:
    return plain.select_one(Freeze, _COVERS, *_covered(call))


def _covered(call: Call) -> tuple[str, ...]:
    return call.tenant_id, call.agent.name, call.tool, call.effect


def _withdrawal(call: Call, *, is_frozen: bool, is_revoked: bool) -> Ending | None:
    run, now = call.run, timezone.now()
    if is_revoked or not call.key.is_valid(now):
        return endings.denied("forbidden", "The key that proposed this call is no longer valid.")
    if run.principal_id and not call.agent.may_act_for(run.principal_id):
        return endings.denied("forbidden", "The agent may no longer act for this principal.")
    if run.cancelled_at:
        return endings.RUN_CANCELLED
    if call.expires_at and call.expires_at <= now:
        return endings.EXPIRED
    if run.deadline and run.deadline <= now:
        return endings.denied("deadline_exceeded", "The run's deadline has passed.")
    if is_frozen:
        return endings.denied("frozen", "An operator has frozen calls like this one. Do not retry.")
    return None
