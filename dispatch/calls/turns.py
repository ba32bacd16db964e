"""Taking one model message: its usage, its calls, and the outcomes that the conversation is still owed."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from accounts.vault import keyed_hash
from audit.log import record
from dispatch import events
from dispatch.calls import forgotten, intake, loading, meters, runs
from dispatch.calls.envelope import Envelope
from dispatch.calls.plans import proposing
from dispatch.calls.proposals import Proposal, read
from dispatch.catalog.schema.document import Config
from dispatch.models import Call, Run, Turn
from dispatch.policy.budgets import MEASURES, unscaled
from dispatch.policy.endings import OPEN
from dispatch.policy.judge import withdrawal
from dispatch.policy.state import Standing
from dispatch.scheduling import ordering
from dispatch.values.strict import canonical
from secondkey_common.errors import Refusal, TooLarge

# Codes after which another turn would only be refused again.
STOP_REASONS = ("cancelled", "deadline_exceeded", "frozen", "budget_exhausted", "repeated_call")
# Far beyond any real message, and far enough within what the database can add up.
MOST_IN_ONE_TURN = 10**14


@dataclass(frozen=True)
class Usage:
    input: int = 0  # without the cached
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    total: int = 0

    @classmethod
    def of(cls, input: int, output: int, cache_read: int, cache_write: int, total: int = 0) -> "Usage":
        """A reported total counts only if it is more than its parts, as when some tokens are not itemised."""
        parts = (max(input, 0), output, cache_read, cache_write)
        return cls(*parts, total=max(total, sum(parts)))


@dataclass(frozen=True)
class Message:
    turn: str
    format: str
    proposals: list[Proposal]
    after: dict[int, list[int]] = field(default_factory=dict)
    usage: Usage = Usage()
    model: str = ""
    prompt_version: str = ""


def take_turn(envelope: Envelope, message: Message) -> tuple[Turn, bool]:
    """The turn, and whether it is new. The same turn again changes nothing."""
    if len(message.proposals) > settings.MAX_CALLS_IN_TURN:
        limit = settings.MAX_CALLS_IN_TURN
        raise TooLarge(f"A turn may have {limit} calls (SECONDKEY_MAX_CALLS_IN_TURN).")
    readings = [read(envelope, proposal) for proposal in message.proposals]
    waits = ordering.plan([reading.is_write for reading in readings], message.after)
    cost = _cost(envelope.caller.catalog.config, message)
    calls = [[each.provider_id, each.tool, each.as_sent] for each in message.proposals]
    request_hash = keyed_hash(
        message.format, ascii([calls, sorted(message.after.items())]), canonical(envelope.principal)
    )

    with transaction.atomic():
        run = runs.lock_run(envelope.caller.agent, envelope.run, envelope.principal_id)
        if turn := Turn.objects.filter(run=run, name=message.turn).first():
            if turn.request_hash != request_hash:
                raise Refusal("This run already has a different turn of that name.")
            return turn, False
        if any(reading.is_write for reading in readings):
            forgotten.refuse_if_among([forgotten.turn_mark(run, message.turn, request_hash)])

        turn = _record(envelope, run, message, request_hash, cost)
        plan = proposing.for_turn(turn, readings)
        made: dict[str, dict[str, bool]] = {}
        writes: set[str] = set()
        for position, earlier in waits.items():
            # A copy has the id of its original, and the stricter of their two terms is the one that stands.
            after = {turn.call_ids[each]: earlier[each] for each in sorted(earlier, key=earlier.__getitem__)}
            nearest = ordering.nearest(after, made, writes)
            accepted = intake.accept(envelope, run, readings[position], turn=turn, plan=plan, after=nearest)
            call_id = turn.call_ids[position] = accepted.call.id
            if not accepted.joined:
                made[call_id] = after
            if readings[position].is_write:
                writes.add(call_id)
        turn.save(update_fields=["call_ids"])
        if plan:
            plan.call_ids = [call_id for call_id in turn.call_ids if call_id in writes]
            plan.save(update_fields=["call_ids"])
    return turn, True


def stop_reason(turn: Turn, calls: list[Call]) -> str | None:
    codes = {turn.stop_reason, *(call.error_code for call in calls if call.error_class == "policy")}
    if not turn.run.cancelled_at:
        codes.discard("cancelled")  # one call's cancellation does not stop the run
    return next((reason for reason in STOP_REASONS if reason in codes), None)


@transaction.atomic
def owe_outcomes(calls: list[Call]) -> None:
    """The model is being told that these are waiting, so it must later be told how they ended."""
    for call_id in sorted(call.id for call in calls if not call.undelivered):
        Call.objects.filter(id=call_id).update(undelivered=True)


def _record(envelope: Envelope, run: Run, message: Message, request_hash: str, cost: int) -> Turn:
    tokens = min(message.usage.total, MOST_IN_ONE_TURN)
    run.turns, run.tokens, run.cost = run.turns + 1, run.tokens + tokens, run.cost + cost
    run.active_at = timezone.now()
    run.save(update_fields=["turns", "tokens", "cost", "active_at"])
    ended = run.call_set.filter(undelivered=True).exclude(status__in=OPEN)
    if update_ids := list(ended.order_by("id").values_list("id", flat=True)):
        Call.objects.filter(id__in=update_ids).update(undelivered=False)
    used = {"turns": 1, "tokens": tokens, "cost": cost}
    exceeded = meters.charge_turn(run, envelope.caller.catalog.config.budgets, used)

    turn = Turn.objects.create(
        run=run,
        name=message.turn,
        request_hash=request_hash,
        cost=cost,
        stop_reason=_reason_to_stop(run, exceeded),
        call_ids=[""] * len(message.proposals),
        update_ids=update_ids,
        model=message.model,
        prompt_version=message.prompt_version,
        tokens=tokens,
    )
    payload = events.TurnReceived(
        **runs.identity(run),
        turn=turn.name,
        format=message.format,
        model=message.model,
        prompt_version=message.prompt_version,
        tokens=tokens,
        cost=unscaled("cost", cost),
        calls=len(turn.call_ids),
    )
    record(events.TURN_RECEIVED, run.tenant_id, envelope.caller.actor, payload)
    return turn


def _reason_to_stop(run: Run, exceeded: bool) -> str:
    if run.cancelled_at:
        return "cancelled"
    if run.deadline and run.deadline <= timezone.now():
        return "deadline_exceeded"
    used_up = withdrawal(Standing(run_limits=loading.run_limits(run, MEASURES)))
    return "budget_exhausted" if exceeded or used_up else ""


def _cost(config: Config, message: Message) -> int:
    """In millionths, which is what tokens times a price for a million comes to."""
    usage = message.usage
    patterns = sorted((name for name in config.prices if fnmatchcase(message.model, name)), key=len)
    if not patterns:
        if usage.total and any(budget.measure == "cost" for budget in config.budgets):
            raise Refusal(f"A budget counts cost, but `prices` has nothing for the model {message.model!r}.")
        return 0
    price = config.prices[message.model if message.model in patterns else patterns[-1]]
    unitemised = usage.total - usage.input - usage.output - usage.cache_read - usage.cache_write
    cost = (
        usage.input * price.input
        + (usage.output + unitemised) * price.output
        + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write * (price.input if price.cache_write is None else price.cache_write)
    )
    return min(round(cost), MOST_IN_ONE_TURN)
