"""Reading the state that the judge is given. One statement says whether there is any more to read."""

from collections.abc import Iterable
from typing import NamedTuple

from django.utils import timezone

from dispatch.calls import meters
from dispatch.calls.job import Job
from dispatch.catalog.in_force import CURRENT_VERSION
from dispatch.models import Call, Freeze, Grant, Run
from dispatch.policy.ceilings import is_within
from dispatch.policy.effect import Effect
from dispatch.policy.holds import Hold
from dispatch.policy.judge import budgets_due
from dispatch.policy.quorum import Voter
from dispatch.policy.state import Round, Standing, State
from dispatch.vouching.sources import runs_code
from secondkey_common import plain_sql

_FROZEN = """tenant_id = %s AND (
    (scope = 'agent' AND target = %s) OR (scope = 'tool' AND target = %s)
    OR (scope = 'writes' AND %s = 'write')
)"""
_UNKNOWN = "FROM dispatch_call WHERE tenant_id = %s AND status = 'unknown'"
_OVERVIEW = f"""
    SELECT ({CURRENT_VERSION}), EXISTS (SELECT 1 FROM dispatch_freeze WHERE {_FROZEN}),
        EXISTS (SELECT 1 {_UNKNOWN}), revoked_at IS NOT NULL
    FROM accounts_agentkey WHERE id = %s
"""
_RELATED = f"SELECT id {_UNKNOWN} AND (resource_key = %s OR fingerprint = %s) ORDER BY id"


class Overview(NamedTuple):
    catalog_id: int | None  # of the version in force
    standing: Standing
    has_unknown_writes: bool


def overview(call: Call, *, effect: str = "", limits: Iterable[str] = ()) -> Overview:
    """`call` must carry its key, agent and run as they were last read. `limits`: the run's own that count."""
    tenant, run, now = call.tenant_id, call.run, timezone.now()
    ((catalog_id, is_frozen, has_unknown, is_revoked),) = plain_sql.query(
        _OVERVIEW, tenant, tenant, call.agent.name, call.tool, effect or call.effect, tenant, call.key_id
    )
    standing = Standing(
        key_is_valid=not is_revoked and call.key.is_valid(now),
        may_act_for_principal=not run.principal_id or call.agent.may_act_for(run.principal_id),
        run_is_cancelled=run.cancelled_at is not None,
        has_expired=bool(call.expires_at and call.expires_at <= now),
        is_past_deadline=bool(run.deadline and run.deadline <= now),
        is_frozen=bool(is_frozen),
        run_limits=run_limits(run, limits),
    )
    return Overview(catalog_id, standing, bool(has_unknown))


def run_limits(run: Run, measures: Iterable[str]) -> dict[str, tuple[int, int]]:
    return {each: (run.limits[each], getattr(run, each)) for each in measures if each in run.limits}


def freeze_on(tenant: str, agent: str, tool: str, effect: str) -> Freeze | None:
    return plain_sql.select_one(Freeze, _FROZEN, tenant, agent, tool, effect)


def state_of(job: Job, effect: Effect | None, seen: Overview) -> State:
    """It locks the meters that the call counts against, so their usage stands until the commit."""
    call = job.call
    used, reserved = meters.lock_usage(call, budgets_due(job.tool.policy, effect), job.facts)
    unknown = _unknown_writes(job) if effect and job.is_write and seen.has_unknown_writes else []
    return State(
        standing=seen.standing,
        toolset=call.run.toolset,
        used=used,
        reserved=reserved,
        holds=[*call.holds_met, *unknown],
        grants=_grants(job) if effect else (),
        round=round_of(call),
    )


def round_of(call: Call) -> Round | None:
    if not call.round:
        return None
    approval = call.approvals.get(round=call.round)
    return Round(
        subject=approval.subject,
        state=approval.state,
        digest=approval.digest,
        salts=approval.shown["salts"],
        effect=approval.effect,
        holds=approval.terms,
        escalated_to=approval.escalated_to,
        votes=list(approval.votes.select_related("user")),
    )


def _unknown_writes(job: Job) -> list[Hold]:
    """A repeat that did not join one, from another run or under another key, must not double it unseen."""
    what = "write to this resource" if job.inspection else "copy of this write"
    related = plain_sql.query(_RELATED, job.call.tenant_id, job.resource_key, job.call.fingerprint)
    return [Hold.of("unknown", id, f"An earlier {what} may or may not have happened.") for (id,) in related]


def _grants(job: Job) -> list[tuple[str, Voter]]:
    if not any(rule.grantable for rule in job.tool.rules):
        return []
    given = Grant.in_force().filter(
        run_id=job.call.run_id, tool=job.tool.name, tool_version=Grant.version_for(job.effect)
    )
    args, is_code = job.facts.args, runs_code(job.tool, job.facts.args)
    return [(grant.rule, grant.user) for grant in given if is_within(grant.ceiling, args, is_code=is_code)]
