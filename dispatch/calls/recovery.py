"""What a restore must assume: that the instance went on after the backup, and any open write has since run.

A queued or running write becomes `unknown`, an idempotent one too, because the upstream may have
forgotten its key. A held write goes back to its reviewers, with no votes and a warning. Reads carry on.
Where the replaced database knows how a call ended, there is no need to assume.
"""

from collections import Counter
from datetime import datetime
from typing import NamedTuple, Protocol

from django.db import transaction
from django.utils import timezone

from audit.log import record
from audit.proof.formats import timestamp
from dispatch import events, transitions
from dispatch.calls import finishing, rounds, runs
from dispatch.calls.job import Job, resource_key
from dispatch.catalog.in_force import current_catalog
from dispatch.kinds.results import Result
from dispatch.models import Call, Grant
from dispatch.policy.endings import UNFINISHED, Ending, Status
from dispatch.policy.holds import Hold
from dispatch.policy.terms import HoldTerms
from dispatch.policy.wording import UNREPORTED
from dispatch.values.strict import sanitize

UNKNOWN = Ending(
    Status.UNKNOWN,
    "gateway",
    "restored",
    "The gateway was restored from a backup in which this call was open.",
)
SUCCEEDED = Result("This call did take effect. Its result was lost in a restore. Do not repeat it.")


class Since(Protocol):
    """What the replaced database knew of calls, by their ids."""

    statuses: dict[str, str]
    started: set[str]

    @property
    def erased_calls(self) -> set[str]: ...


class Write(NamedTuple):
    """As the replaced database had it."""

    id: str
    tenant_id: str
    tool: str
    status: str
    created_at: datetime

    @property
    def is_in_doubt(self) -> bool:
        return self.status in (Status.UNKNOWN, Status.RUNNING)


def lost_writes(writes: list[Write]) -> list[Write]:
    """Those that the backup lacks."""
    kept = Call.objects.only("id").in_bulk([write.id for write in writes])
    return [write for write in writes if write.id not in kept]


@transaction.atomic
def recover(
    tenant: str, backup_at: str, release: str, since: Since, lost: list[Write], *, actor: str
) -> Counter[str]:
    """Returns how many writes are now `unknown`, how many are `held_again`, and how many calls `ended`."""
    found = Counter(unknown=0, held_again=0, ended=0)
    unfinished = Call.objects.filter(tenant=tenant, status__in=UNFINISHED)
    for call_id in list(unfinished.values_list("id", flat=True)):
        call, later = transitions.lock(call_id), since.statuses.get(call_id, Status.QUEUED)
        later = Status.RUNNING if later == Status.UNREPORTED else later  # which says no more
        if later not in UNFINISHED and _end_as_it_did(call, later, since, backup_at, actor):
            found["ended"] += 1
        elif call.status == Status.RUNNING and Job.as_decided(call).tool.is_hook:
            finishing.end(call, UNREPORTED, actor=actor)
            found["ended"] += 1
        elif call.is_open and _may_write(call):
            found[_leave_in_doubt(call, backup_at, actor, has_started=call_id in since.started)] += 1
    _end_grants(tenant, actor)
    own = [write for write in lost if write.tenant_id == tenant]
    payload = events.BackupRestored(
        backup_at=backup_at,
        release=release,
        unknown=found["unknown"],
        held_again=found["held_again"],
        ended=found["ended"],
        lost=dict(Counter(write.status for write in own)),
        lost_in_doubt=[
            {"call": write.id, "tool": write.tool, "status": write.status, "at": timestamp(write.created_at)}
            for write in own
            if write.is_in_doubt
        ],
    )
    record(events.BACKUP_RESTORED, tenant, actor, payload)
    return found


def _end_as_it_did(call: Call, later: str, since: Since, backup_at: str, actor: str) -> bool:
    message = f"This call ended as {later} after the backup that the gateway was restored from."
    if call.id in since.started or call.status == Status.UNKNOWN or (call.is_write and call.attempts):
        if call.is_open:
            _leave_in_doubt(call, backup_at, actor, has_started=True)
        failure = Ending(Status.FAILED, "gateway", "restored", message)
        finishing.settle(call, SUCCEEDED if later == Status.SUCCEEDED else failure, actor=actor)
    elif later == Status.SUCCEEDED and call.id not in since.erased_calls:
        return False  # a read, which can simply run again
    else:
        finishing.end(call, Ending(Status.CANCELLED, "gateway", "restored", message), actor=actor)
    return True


def _may_write(call: Call) -> bool:
    """A call that has yet to start takes its effect from the catalog in force then."""
    tool = call.status != Status.RUNNING and current_catalog(call.tenant_id).tools.get(call.tool)
    return call.is_write or bool(tool and tool.config.effect == "write")


def _leave_in_doubt(call: Call, backup_at: str, actor: str, *, has_started: bool) -> str:
    def move(to: Status, **fields: str) -> None:
        transitions.move(
            call, to, events.RESTORED, events.Restored(backup_at=backup_at), actor=actor, **fields
        )

    if call.status == Status.PENDING_APPROVAL:
        move(Status.QUEUED)
        # Once it has lapsed no reviewer would see the warning, and `expired` would claim that it never ran.
        if not has_started and call.expires_at and call.expires_at > timezone.now():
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
    holds = [hold for hold in approval.terms if hold.kind != "restored"]
    message = (
        f"Secondkey was restored from a backup made at {backup_at[:10]} {backup_at[11:16]} UTC, when this "
        "call was waiting. It may have been approved and run, or rejected, since then. "
        "Check with the upstream before you approve it."
    )
    warning = Hold.of("restored", "backup", message, HoldTerms(expires=max(hold.expires for hold in holds)))
    rounds.reopen(Job.as_decided(call), approval, [warning, *holds])


def _resource_key(call: Call) -> str:
    """Of a write that had not been inspected yet, so that later writes to its resource are held."""
    job = Job.as_decided(call)
    known_id = job.tool.kind.inspects and job.tool.kind.resource_id(job.facts.variables)
    return resource_key(call.tenant_id, sanitize(known_id)) if known_id else job.resource_key


def _end_grants(tenant: str, actor: str) -> None:
    """Each may have been revoked since."""
    for grant in Grant.in_force().filter(run__tenant_id=tenant):
        grant.revoked_at = timezone.now()
        grant.save(update_fields=["revoked_at"])
        payload = events.OfGrant(
            **runs.identity(grant.run),
            rule=grant.rule,
            tool=grant.tool,
            expires_at=grant.expires_at.isoformat(),
        )
        record(events.GRANT_REVOKED_BY_RESTORE, tenant, actor, payload)
