"""What a restore must assume: that the instance went on after the backup, and any open write has since run.

A queued or running write becomes `unknown`, an idempotent one too, because the upstream may have
forgotten its key. A held write goes back to its reviewers, with no votes and a warning. Reads carry on.
"""

from collections import Counter

from django.db import transaction
from django.utils import timezone

from audit.events import Kind
from audit.log import record
from dispatch import claims, finishing, grants, quorum, rounds, runs, transitions
from dispatch.catalog import current_catalog
from dispatch.endings import Ending
from dispatch.models import OPEN, Call, Status
from dispatch.policy import Hold
from dispatch.values.strict import sanitize
from dispatch.work import Work
from secondkey.backup.saving import Contents

HOLD = "restored:backup"
UNKNOWN = Ending(
    Status.UNKNOWN,
    "gateway",
    "restored",
    "The gateway was restored from a backup in which this call was open.",
)


@transaction.atomic
def doubt_open_writes(tenant: str, backup: Contents, *, actor: str) -> Counter[str]:
    """Returns how many writes are now `unknown`, and how many are `held_again`."""
    found = Counter(unknown=0, held_again=0)
    for call_id in list(Call.objects.filter(tenant=tenant, status__in=OPEN).values_list("id", flat=True)):
        if _may_write(call := transitions.lock(call_id)):
            found[_doubt(call, backup.made_at, actor)] += 1
    _end_grants(tenant, actor)
    record(
        Kind.BACKUP_RESTORED, tenant, actor, {"backup_at": backup.made_at, "release": backup.release, **found}
    )
    return found


def _may_write(call: Call) -> bool:
    """A call that has yet to start takes its effect from the catalog in force then."""
    tool = call.status != Status.RUNNING and current_catalog(call.tenant_id).tools.get(call.tool)
    return call.is_write or bool(tool and tool.config.effect == "write")


def _doubt(call: Call, backup_at: str, actor: str) -> str:
    def move(to: Status, **fields: str) -> None:
        transitions.move(call, to, Kind.CALL_RESTORED, {"backup_at": backup_at}, actor=actor, **fields)

    if call.status == Status.PENDING_APPROVAL:
        move(Status.QUEUED)
        # Once it has lapsed no reviewer would see the warning, and `expired` would claim that it never ran.
        if call.expires_at and call.expires_at > timezone.now():
            _hold_again(call, backup_at)
            return "held_again"
    # By way of `running`, which means just this: the effect may have begun.
    move(Status.RUNNING, effect="write", resource_key=call.resource_key or _resource_key(call))
    finishing.end(call, UNKNOWN, actor=actor)
    return "unknown"


def _hold_again(call: Call, backup_at: str) -> None:
    """In the same round, so that if it did run, the upstream sees the same idempotency key again."""
    approval = call.approvals.get(round=call.round)
    approval.votes.all().delete()
    holds = [hold for hold in quorum.holds_of(approval) if hold.name != HOLD]
    message = (
        f"Secondkey was restored from a backup made at {backup_at[:10]} {backup_at[11:16]} UTC, when this "
        "call was waiting. It may have been approved and run, or rejected, since then. "
        "Check with the upstream before you approve it."
    )
    warning = Hold(name=HOLD, message=message, expires=max(hold.expires for hold in holds))
    rounds.reopen(Work.as_started(call), approval, [warning, *holds])


def _resource_key(call: Call) -> str:
    """Of a write that had not been inspected yet, so that later writes to its resource are held."""
    work = Work.as_started(call)
    known_id = work.tool.kind.inspects and work.tool.kind.resource_id(work.variables)
    return claims.resource_key(call.tenant_id, sanitize(known_id)) if known_id else ""


def _end_grants(tenant: str, actor: str) -> None:
    """Each may have been revoked since."""
    for grant in grants.in_force().filter(run__tenant_id=tenant):
        grant.revoked_at = timezone.now()
        grant.save(update_fields=["revoked_at"])
        terms = {"rule": grant.rule, "tool": grant.tool, "expires_at": grant.expires_at.isoformat()}
        record(Kind.GRANT_REVOKED, tenant, actor, {**runs.identity(grant.run), **terms})
