"""Making a plan: from a list of calls, or from a turn's writes. Each row goes through intake."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.conf import settings
from django.db import IntegrityError, transaction

from accounts.vault import keyed_hash
from audit.log import record
from dispatch import events
from dispatch.calls import intake, meters, runs
from dispatch.calls.envelope import Envelope
from dispatch.calls.proposals import Proposal, Reading, read
from dispatch.models import Call, IdempotencyKey, Plan, Run, Turn, new_id
from dispatch.policy.endings import OPEN
from dispatch.scheduling import queue
from dispatch.values.redaction import Redactor
from dispatch.values.strict import canonical
from secondkey_common import plain_sql
from secondkey_common.errors import Refusal, TooLarge, TryLater

MOST_ROWS = 1000


@dataclass(frozen=True)
class Draft:
    proposals: Sequence[Proposal]
    title: str = ""
    independent: bool = False


def propose(envelope: Envelope, draft: Draft, *, idempotency_key: str = "", collect: bool = False) -> Plan:
    """With no key, the same plan again joins an open one. With `collect`, also one that was not delivered."""
    if len(draft.proposals) > MOST_ROWS:
        raise TooLarge(f"A plan may have {MOST_ROWS:,} calls, and this has {len(draft.proposals):,}.")
    agent = envelope.caller.agent
    readings = [read(envelope, proposal) for proposal in draft.proposals]
    key = keyed_hash("plan", str(agent.id), idempotency_key) if idempotency_key else None
    rows = [[each.tool, each.as_sent] for each in draft.proposals]
    request = keyed_hash(
        envelope.run or "", canonical(envelope.principal), ascii([rows, draft.title, draft.independent])
    )
    try:
        with transaction.atomic():
            run = runs.lock_run(agent, envelope.run, envelope.principal_id)
            if earlier := _replay(key, request) if key else _repeated(run, request, collect=collect):
                return earlier
            _refuse_if_full(run, len(readings))
            plan = _record(envelope, run, draft, key, request)
            plan.undelivered = collect
            _accept_rows(envelope, run, plan, readings)
            return plan
    except IntegrityError:
        # The same key arrived at the same moment for another run, whose lock this request did not hold.
        if key and (earlier := _replay(key, request)):
            return earlier
        raise


def for_turn(turn: Turn, readings: Sequence[Reading]) -> Plan | None:
    """Nothing comes of it unless two of these writes are in fact held."""
    holdable = [each for each in readings if each.is_write and each.tool and each.tool.can_be_held]
    if len(holdable) < 2:
        return None
    return Plan.objects.create(id=new_id("plan"), tenant_id=turn.run.tenant_id, run=turn.run, turn=turn)


def _replay(key: str, request: str) -> Plan | None:
    known = Plan.objects.filter(key_hash=key).first()
    if known and known.request_hash != request:
        raise Refusal("This Idempotency-Key was already used for a different request.")
    return known


def _repeated(run: Run, request: str, *, collect: bool) -> Plan | None:
    latest = run.plans.filter(request_hash=request).order_by("id").last()
    is_live = latest and ((collect and latest.undelivered) or latest.rows.filter(status__in=OPEN).exists())
    return latest if is_live else None


def _refuse_if_full(run: Run, adding: int) -> None:
    """A plan is one open approval and one queued call however long it is, so its rows have a bound too."""
    queue.refuse_if_full(run.tenant_id)
    limit = settings.MAX_QUEUED_CALLS
    if adding > limit:
        raise TooLarge(f"An agent's plans may have {limit} open calls (SECONDKEY_MAX_QUEUED_CALLS).")
    rows = Call.objects.filter(tenant_id=run.tenant_id, status__in=OPEN, agent=run.agent, turn=None)
    if (waiting := rows.exclude(plan=None).count()) + adding > limit:
        raise TryLater(
            f"This agent's plans have {waiting} open calls, of at most {limit} (SECONDKEY_MAX_QUEUED_CALLS).",
            seconds=30,
        )


def _record(envelope: Envelope, run: Run, draft: Draft, key: str | None, request: str) -> Plan:
    title = Redactor(secrets=envelope.secrets.by_name.values()).text(draft.title)
    plan = Plan.objects.create(
        id=new_id("plan"),
        tenant_id=run.tenant_id,
        run=run,
        title=title,
        independent=draft.independent,
        key_hash=key,
        request_hash=request,
    )
    payload = events.PlanProposed(
        **runs.identity(run),
        plan=plan.id,
        title=title,
        independent=plan.independent,
        calls=len(draft.proposals),
    )
    record(events.PLAN_PROPOSED, run.tenant_id, envelope.caller.actor, payload)
    return plan


def _accept_rows(envelope: Envelope, run: Run, plan: Plan, readings: Sequence[Reading]) -> None:
    meters.lock_all(run, envelope.caller.catalog.config.budgets)
    needed: dict[str, bool] = {}
    for position, reading in enumerate(readings):
        # A key for each row, by which a restore remembers the writes that it lost.
        key = keyed_hash(plan.key_hash, str(position)) if plan.key_hash else ""
        after = {} if plan.independent else dict(needed)
        accepted = intake.accept(
            envelope, run, reading, plan=plan, after=after, idempotency_hash=key, is_distinct=bool(key)
        )
        call_id = accepted.call.id
        if key:
            joined = accepted.joined or ""
            plain_sql.insert(IdempotencyKey(key, plan.request_hash, call_id=call_id, joined=joined))
        plan.call_ids.append(call_id)
        if not accepted.joined:  # its success implies that of all before it, as a joined call's does not
            needed.clear()
        needed[call_id] = True
    plan.save(update_fields=["call_ids", "undelivered"])
