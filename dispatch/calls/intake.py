"""The one way in. REST, MCP, turns and plans all make their calls through `accept`."""

from dataclasses import dataclass, replace

from django.db import IntegrityError, transaction
from django.utils import timezone

from accounts.vault import keyed_hash
from dispatch import events, transitions
from dispatch.calls import (
    admission,
    finishing,
    forgotten,
    gate,
    handoff,
    loading,
    payloads,
    placement,
    repeats,
    runs,
)
from dispatch.calls.envelope import Envelope
from dispatch.calls.evidence import without_credentials
from dispatch.calls.job import Job, circumstances, with_unvouched
from dispatch.calls.proposals import Proposal, Reading, read, unknown_tool
from dispatch.calls.repeats import Joined
from dispatch.models import Call, IdempotencyKey, Plan, Run, Turn, new_id
from dispatch.policy.budgets import MEASURES
from dispatch.policy.endings import Status
from dispatch.policy.judge import withdrawal
from dispatch.scheduling import locks, queue, shares
from dispatch.scheduling.inline import Progress
from dispatch.values.strict import canonical
from secondkey_common import plain_sql
from secondkey_common.errors import Refusal


@dataclass(frozen=True)
class Accepted:
    call: Call
    joined: Joined | None = None
    progress: Progress | None = None  # when this process is advancing it


def propose(
    envelope: Envelope,
    proposal: Proposal,
    *,
    idempotency_key: str = "",
    join: bool = False,
    collect: bool = False,
) -> Accepted:
    """One call on its own.

    With `join`, its key only covers retries of this request, so it joins as a call with no key does.
    With `collect`, a repeat also takes a held call's undelivered result.
    """
    reading = read(envelope, proposal)
    key = keyed_hash("idempotency", str(envelope.caller.agent.id), idempotency_key) if idempotency_key else ""
    request = key and keyed_hash(
        envelope.run or "", canonical(envelope.principal), proposal.tool, proposal.as_sent
    )
    is_distinct = bool(key) and not join
    try:
        with transaction.atomic():
            run = runs.lock_run(envelope.caller.agent, envelope.run, envelope.principal_id)
            if key and (replayed := _replay(key, request)):
                return replayed
            accepted = accept(
                envelope, run, reading, idempotency_hash=key, is_distinct=is_distinct, collect=collect
            )
            if key:
                call_id, joined = accepted.call.id, accepted.joined or ""
                plain_sql.insert(
                    IdempotencyKey(key, request, call_id=call_id, joined=joined, is_distinct=is_distinct)
                )
            return accepted
    except IntegrityError:
        # The same key arrived at the same moment for another run, whose lock this request did not hold.
        if key and (replayed := _replay(key, request)):
            return replayed
        raise


def accept(
    envelope: Envelope,
    run: Run,
    reading: Reading,
    *,
    turn: Turn | None = None,
    plan: Plan | None = None,
    after: dict[str, bool] | None = None,
    idempotency_hash: str = "",
    is_distinct: bool = False,
    collect: bool = False,
) -> Accepted:
    """Store the call, then refuse it or set it going. The caller holds the run's lock."""
    caller, catalog = envelope.caller, envelope.caller.catalog
    runs.take_task(envelope, run)
    tool = reading.tool if catalog.in_toolset(reading.name, run.toolset) else None
    fingerprint = keyed_hash(
        reading.name, reading.text, canonical(without_credentials(envelope.principal, catalog))
    )
    message = reading.proposal.turn and keyed_hash("turn", reading.proposal.turn)
    may_repeat = tool and not reading.fault and (tool.config.effect == "write" or tool.can_be_held)
    listed_in = plan.id if plan and not turn else ""
    is_hook = bool(tool and tool.is_hook)
    earlier = []
    if may_repeat:
        earlier = repeats.earlier_calls(
            run, fingerprint, message=message, collect=collect, outside=listed_in, reads_too=is_hook
        )
    if tool and tool.kind.runs_in_client and not is_distinct:
        earlier = handoff.still_standing(earlier, tool, reading.proposal.preview, actor=caller.actor)
    repeat = repeats.to_join(earlier, message=message, is_distinct=is_distinct, collect=collect)
    if isinstance(repeat, tuple):
        transitions.note(
            repeat[0], events.JOINED, events.Joined(turn=turn.name if turn else None), actor=caller.actor
        )
        return Accepted(*repeat)

    if tool and tool.config.effect == "write" and not is_hook:
        names = {"key": idempotency_hash, "turn": turn.name if turn else "", "message": message}
        forgotten.refuse_if_among(forgotten.marks(run, fingerprint, **names))

    looping = repeat or (None if is_hook or (tool and tool.config.polled) else repeats.loop(run, fingerprint))
    run.calls, run.active_at = run.calls + 1, timezone.now()
    plain_sql.update(Run, {"id": run.id}, calls=run.calls, recent=run.recent, active_at=run.active_at)
    call = Call(
        id=new_id("call"),
        tenant_id=run.tenant_id,
        agent=caller.agent,
        key=caller.key,
        run=run,
        turn=turn,
        plan=plan,
        catalog_id=catalog.id,
        status=Status.QUEUED,
        tool=reading.name,
        effect=tool.config.effect if tool else "",
        arguments=None if reading.arguments is None else reading.text,
        principal=envelope.principal,
        provider_id=reading.proposal.provider_id[:500],
        provider_echo=reading.proposal.echo,
        traceparent=envelope.traceparent,
        fingerprint=fingerprint,
        message=message,
        facts=circumstances(caller.agent, run),
        after=after or {},
        inspection=preview.to_store() if tool and (preview := reading.proposal.preview) else None,
        due_at=queue.next_look(),
    )
    facts = tool and reading.facts and with_unvouched(replace(reading.facts, **call.facts), tool, run)
    secrets = envelope.secrets
    proposed = payloads.proposed(call, reading, catalog, secrets, idempotency_hash)
    transitions.note(call, events.PROPOSED, proposed, actor=caller.actor)

    seen = loading.overview(call, limits=MEASURES)
    if not (tool and facts):
        ending = (tool and reading.fault) or unknown_tool(catalog, run, reading)
        finishing.end(call, withdrawal(seen.standing) or looping or ending)
        return Accepted(call)
    job = Job(call, tool, facts, secrets).with_client_preview()
    refusal = admission.unusable(tool, facts) or repeats.recent_rejection(earlier)
    is_ready = not refusal and seen.catalog_id == catalog.id and _can_start_at_intake(job)
    start = gate.pass_through(job, job.effect if is_ready else None, seen, fault=looping, refusal=refusal)
    return Accepted(call, progress=placement.schedule(job, start))


def _can_start_at_intake(job: Job) -> bool:
    """With nothing to look at or wait for, a call meets the gate as it is stored, and takes two commits."""
    call, kind = job.call, job.tool.kind
    has_more_to_do = kind.inspects or call.after or call.plan_id or locks.slots_needed(call, job.tool)
    return (
        kind.remote
        and not has_more_to_do
        and kind.is_prepared(call.tenant_id)
        and shares.has_room(call, job.tool)
    )


def _replay(key: str, request_hash: str) -> Accepted | None:
    known = plain_sql.select_one(IdempotencyKey, "hash = %s", key)
    if known is None:
        return None
    if known.request_hash != request_hash:
        raise Refusal("This Idempotency-Key was already used for a different request.")
    return Accepted(transitions.load(known.call_id), Joined(known.joined) if known.joined else None)
