"""All that other apps may do to a call. Nothing here starts one: only the gate does, on the judge's word."""

from collections.abc import Collection, Sequence
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.access import find_agent
from audit.events import Event, Payload
from audit.log import record
from dispatch import changes, events, transitions
from dispatch.calls import gate, meters, runs
from dispatch.calls.finishing import end, end_rows, end_together, settle
from dispatch.calls.job import Job
from dispatch.calls.plans import gathering
from dispatch.calls.recovery import recover
from dispatch.calls.second_look import hold_again
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Call, Freeze, Plan, Run
from dispatch.policy import endings, wording
from dispatch.policy.endings import OPEN, Ending, Status
from dispatch.policy.state import Standing
from dispatch.scheduling import locks, predecessors, queue
from dispatch.transitions import lock, note
from dispatch.values.strict import sanitize
from secondkey_common.errors import NotFound, Refusal

__all__ = [
    "cancel_call",
    "cancel_plan",
    "cancel_run",
    "check_edit",
    "freeze",
    "hold_again",
    "lift",
    "lock",
    "lock_plan",
    "look_again",
    "note",
    "recover",
    "reject",
    "requeue",
    "send_on",
    "settle",
]

CALL_CANCELLED = endings.cancelled("The call was cancelled.")


@transaction.atomic
def cancel_call(call_id: str, *, actor: str, ending: Ending = CALL_CANCELLED) -> Call:
    """It withdraws an approval or stops a read. A write that has started is left to report its outcome."""
    call = lock(call_id)
    if call.is_open and not (call.status == Status.RUNNING and call.is_write):
        end(call, ending, actor=actor)
    elif call.deferral:  # only its upstream can say whether it is too late, and is asked at the next look
        transitions.update(call, expires_at=timezone.now())
        queue.nudge(call.id)
    return call


def cancel_run(run: Run, *, actor: str) -> None:
    with transaction.atomic():
        if Run.objects.filter(id=run.id, cancelled_at=None).update(cancelled_at=timezone.now()):
            record(events.RUN_CANCELLED, run.tenant_id, actor, runs.identity(run))
    # From here on the gate lets none of them start. Newest first, so that none ends as `dependency_failed`.
    for call_id in list(run.call_set.filter(status__in=OPEN).order_by("-id").values_list("id", flat=True)):
        cancel_call(call_id, actor=actor, ending=wording.RUN_CANCELLED)
    run.refresh_from_db(fields=["cancelled_at"])


@transaction.atomic
def cancel_plan(plan_id: str, *, actor: str) -> None:
    """A call that a row only joined is not the plan's to cancel."""
    rows = lock_plan(plan_id).rows.filter(status__in=OPEN)
    end_rows(rows.values_list("id", flat=True), endings.cancelled("The plan was cancelled."), actor=actor)
    for call_id in list(rows.values_list("id", flat=True)):
        cancel_call(call_id, actor=actor)
    gathering.move_on(plan_id)


def lock_plan(plan_id: str) -> Plan:
    """None of its rows is held, decided or ended by anyone else until the transaction ends."""
    run = Run.objects.select_for_update(no_key=True).get(id=Plan.outline(plan_id).run_id)
    meters.lock_all(run, current_catalog(run.tenant_id).config.budgets)
    plan = Plan.objects.get(id=plan_id)
    plan.run = run
    return plan


def requeue(call: Call, event: Event[Payload], payload: Payload, *, actor: str, **fields: Any) -> None:
    """Send a held call back to the gate at once."""
    transitions.move(call, Status.QUEUED, event, payload, actor=actor, due_at=queue.next_look(), **fields)
    queue.nudge(call.id)


def send_on(call: Call, payload: events.Approved, *, actor: str, behind: Collection[str]) -> None:
    """Send an approved call back to the gate. `behind` has the earlier rows that this same vote approved."""
    if not call.plan_id:
        return requeue(call, events.APPROVED, payload, actor=actor)
    waiting_for = predecessors.place_behind(call, behind)
    due_at = locks.parked_until(call) if waiting_for else queue.next_look()
    transitions.move(
        call, Status.QUEUED, events.APPROVED, payload, actor=actor, due_at=due_at, waiting_for=waiting_for
    )
    if not (waiting_for or predecessors.park_behind(call)):
        queue.nudge(call.id)
    return None


def check_edit(job: Job) -> None:
    if denial := gate.screen(job, Standing()):
        raise Refusal(denial.ending.message)


def reject(reasons: Sequence[tuple[Call, str]], *, actor: str) -> None:
    """One call, or rows of one plan."""
    end_together([(call, wording.rejected(reason)) for call, reason in reasons], actor=actor)


def look_again(call: Call) -> None:
    """Ask a worker to inspect a held or `unknown` call again. The answer arrives in its `second_look`."""
    transitions.update(call, second_look=None)
    queue.ask_for_second_look(call.id)


@transaction.atomic
def freeze(tenant: str, scope: str, target: str = "", *, reason: str = "", actor: str) -> Freeze:
    target = _checked_target(tenant, scope, target)
    reason = sanitize(reason.strip())[:500]
    row, is_new = Freeze.objects.get_or_create(
        tenant_id=tenant, scope=scope, target=target, defaults={"reason": reason, "set_by": actor}
    )
    if is_new:
        payload = events.FreezeSet(scope=str(scope), target=target, reason=reason)
        record(events.FREEZE_SET, tenant, actor, payload)
        changes.announce_tenant(tenant)
    return row


@transaction.atomic
def lift(tenant: str, scope: str, target: str = "", *, actor: str) -> None:
    lifted, _ = Freeze.objects.filter(
        tenant_id=tenant, scope=sanitize(scope), target=sanitize(target)
    ).delete()
    if not lifted:
        raise NotFound("That is not frozen.")
    record(events.FREEZE_LIFTED, tenant, actor, events.FreezeLifted(scope=str(scope), target=target))
    changes.announce_tenant(tenant)


def _checked_target(tenant: str, scope: str, target: str) -> str:
    """A freeze on a misspelt name would look like safety and stop nothing."""
    if scope == Freeze.Scope.WRITES:
        return ""
    if scope == Freeze.Scope.AGENT:
        return find_agent(tenant, sanitize(target)).name
    if scope != Freeze.Scope.TOOL:
        raise Refusal("Freeze an agent, a tool or writes.")
    if tool := current_catalog(tenant).find(target):
        return tool.name
    raise NotFound(f"The catalog has no tool named {target!r}.")
