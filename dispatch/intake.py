"""The one way in. REST, MCP and turns all make their calls through `accept`."""

from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError, transaction
from django.utils import timezone

from accounts.vault import keyed_hash
from audit import plain
from audit.errors import Refusal
from audit.events import Kind
from dispatch import (
    admission,
    budgets,
    endings,
    finishing,
    pipeline,
    queue,
    repeats,
    runs,
    transitions,
)
from dispatch.catalog import Catalog
from dispatch.endings import Ending
from dispatch.envelope import Envelope
from dispatch.facts import facts_now
from dispatch.inline import Progress
from dispatch.meters import unscaled
from dispatch.models import Call, IdempotencyKey, Run, Status, Turn, new_id
from dispatch.proposals import Proposal, Reading, read
from dispatch.standing import standing_of
from dispatch.values.redaction import Redactor
from dispatch.values.strict import canonical
from dispatch.work import Work


@dataclass(frozen=True)
class Accepted:
    call: Call
    joined: bool = False
    progress: Progress | None = None  # when this process is advancing it


def propose(
    envelope: Envelope, proposal: Proposal, *, idempotency_key: str = "", collect: bool = False
) -> Accepted:
    """One call on its own. With `collect`, a repeat also takes a held call's undelivered result."""
    reading = read(envelope, proposal)
    key = keyed_hash("idempotency", str(envelope.caller.agent.id), idempotency_key) if idempotency_key else ""
    request = key and keyed_hash(
        envelope.run or "", canonical(envelope.principal), proposal.tool, proposal.as_sent
    )
    try:
        with transaction.atomic():
            run = runs.lock_run(envelope.caller.agent, envelope.run, envelope.principal_id)
            if key and (replayed := _replay(key, request)):
                return replayed
            accepted = accept(envelope, run, reading, idempotency_hash=key, collect=collect)
            if key:
                plain.insert(IdempotencyKey(hash=key, request_hash=request, call_id=accepted.call.id))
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
    after: dict[str, bool] | None = None,
    idempotency_hash: str = "",
    collect: bool = False,
) -> Accepted:
    """Store the call, then refuse it or set it going. The caller holds the run's lock."""
    caller, catalog = envelope.caller, envelope.caller.catalog
    tool = reading.tool if catalog.in_toolset(reading.name, run.toolset) else None
    fingerprint = keyed_hash(reading.name, reading.text, canonical(envelope.principal))

    may_repeat = tool and not reading.fault and (tool.config.effect == "write" or tool.can_be_held)
    earlier = repeats.earlier_calls(run, fingerprint, collect=collect) if may_repeat else []
    joined = repeats.call_to_join(
        earlier, keyed=bool(idempotency_hash), collect=collect, apart_from=turn.call_ids if turn else []
    )
    if joined:
        transitions.note(joined, Kind.CALL_JOINED, {"turn": turn and turn.name}, actor=caller.actor)
        return Accepted(joined, joined=True)

    looping = None if tool and tool.config.polled else repeats.loop(run, fingerprint)
    run.calls, run.active_at = run.calls + 1, timezone.now()
    plain.update(Run, {"id": run.id}, calls=run.calls, recent=run.recent, active_at=run.active_at)
    call = Call(
        id=new_id("call"),
        tenant_id=run.tenant_id,
        agent=caller.agent,
        key=caller.key,
        run=run,
        turn=turn,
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
        facts=facts_now(caller.agent, run),
        after=after or {},
        due_at=queue.next_look(),
    )
    plain.insert(call)
    work = Work(call, catalog, tool) if tool and not reading.fault else None
    transitions.note(
        call, Kind.CALL_PROPOSED, _proposed(call, reading, catalog, idempotency_hash), actor=caller.actor
    )

    standing = standing_of(call)
    stopped = standing.withdrawal or looping or budgets.over_own_limit(run)
    if work is None:
        finishing.end(call, stopped or (tool and reading.fault) or _unknown_tool(catalog, run, reading))
    elif (
        ending := stopped
        or admission.refusal(work, validated=True)
        or repeats.recent_rejection(earlier)
        or _reserve(work)
    ):
        finishing.finish(work, ending)
    else:
        return Accepted(call, progress=pipeline.set_going(work, standing.catalog_id))
    return Accepted(call)


def _reserve(work: Work) -> Ending | None:
    known_now = [budget for budget in work.tool.budgets if not budgets.waits_for_gate(budget)]
    reserved = budgets.reserve(work.call, known_now, work.variables, again=False)
    if isinstance(reserved, Ending):
        return reserved
    if reserved:
        transitions.update(work.call, holds=[hold.model_dump(mode="json") for hold in reserved])
    return None


def _replay(key: str, request_hash: str) -> Accepted | None:
    known = plain.select_one(IdempotencyKey, "hash = %s", key)
    if known and known.request_hash != request_hash:
        raise Refusal("This Idempotency-Key was already used for a different request.")
    return Accepted(transitions.load(known.call_id)) if known else None


def _unknown_tool(catalog: Catalog, run: Run, reading: Reading) -> Ending:
    names = [tool.name for tool in reading.similar if catalog.in_toolset(tool.name, run.toolset)]
    hint = f" Did you mean {names[0]}?" if names else ""
    return endings.invalid("unknown_tool", f"There is no tool of that name.{hint}")


def _proposed(call: Call, reading: Reading, catalog: Catalog, idempotency_hash: str) -> dict[str, Any]:
    # A misspelt tool's arguments are as sensitive as the real one's, so every tool's fields are hidden.
    tools = [reading.tool] if reading.tool else catalog.tools.values()
    redactor = Redactor(list({name for tool in tools for name in tool.config.redact}))
    turn = call.turn
    return {
        **runs.identity(call.run),
        "status": Status.QUEUED.value,
        "tool": call.tool,
        "effect": call.effect,
        "catalog": catalog.hash,
        "arguments": redactor.value(reading.arguments),
        "repairs": reading.repairs,
        "idempotency_key": idempotency_hash or None,
        "provider_id": redactor.text(call.provider_id),
        "trace_id": call.traceparent[3:35],
        "turn": turn and turn.name,
        "model": turn and turn.model,
        "prompt_version": turn and turn.prompt_version,
        "tokens": turn and turn.tokens,
        "cost": turn and unscaled("cost", turn.cost),
    }
