"""Budgets: reserve before a call runs, then settle or release."""

from collections.abc import Iterable
from typing import Any

from django.utils import timezone

from audit import plain
from dispatch import endings, meters
from dispatch.config.policy import Budget
from dispatch.endings import Ending
from dispatch.expressions import ExpressionError, expression
from dispatch.meters import Gauge, unscaled
from dispatch.models import Call, Run, Spend
from dispatch.policy import Hold, Variables, has_nobody_to_ask, reads_resource

# Reported with a turn, so already spent when its calls are judged.
REPORTED = ("turns", "tokens", "cost")
# Known only once a call has run, so the call that crosses the limit finishes, and the next is stopped.
MEASURED = ("seconds", "result_bytes")
MEASURES = ("calls", *REPORTED, *MEASURED)


def waits_for_gate(budget: Budget) -> bool:
    """Whether it is reserved only once the call has been inspected and decided, and not at intake."""
    return budget.amount is not None or reads_resource(budget.when)


def reserve(
    call: Call, budgets: Iterable[Budget], variables: Variables, *, again: bool
) -> list[Hold] | Ending:
    """Bring the call's reservations to what it needs now. `again`: it may already have some."""
    gauges = _in_lock_order(budgets, call.run)
    reserved = {spend.meter_id: spend for spend in _reservations(call)} if again and gauges else {}
    holds = []
    for gauge in gauges:
        try:
            amount = _amount(gauge.budget, variables)
        except ExpressionError:
            return endings.denied("forbidden", f"The budget {gauge.budget.name} could not count this call.")
        if not _reserve(call, gauge, amount, reserved.get(gauge.id)):
            if gauge.budget.then == "deny" or has_nobody_to_ask(gauge.budget, variables):
                return exhausted(gauge.budget)
            holds.append(Hold.on_terms(gauge.budget, f"budget:{gauge.budget.name}", _describe(gauge.budget)))
    return holds


def settle(call: Call, *, succeeded: bool, used: dict[str, int]) -> None:
    """Turn reservations into what was really used. An amount is used only by a success."""
    for spend in sorted(_reservations(call), key=lambda spend: _lock_order(spend.measure, spend.meter_id)):
        final = spend.amount * succeeded if spend.measure == "amount" else used[spend.measure]
        meters.adjust(spend.meter_id, final - spend.amount)
        plain.update(Spend, {"id": spend.id}, amount=final, settled_at=timezone.now())


def charge_turn(run: Run, budgets: list[Budget], used: dict[str, int]) -> bool:
    """Count a turn's usage, and say whether a budget that stops every call is now exceeded.

    It locks all the run's meters, because the turn's calls are about to reserve in no fixed order.
    """
    exceeded = False
    for gauge in _in_lock_order(budgets, run):
        gauge.lock()
        if amount := used.get(gauge.measure):
            fits = gauge.add(amount, up_to=gauge.limit, regardless=True)
            Spend.objects.create(
                meter_id=gauge.id, amount=amount, measure=gauge.measure, settled_at=timezone.now()
            )
            budget = gauge.budget
            exceeded |= not fits and budget.then == "deny" and budget.tools is None and budget.when is None
    return exceeded


def over_own_limit(run: Run, measures: tuple[str, ...] = MEASURES) -> Ending | None:
    """The tighter budgets that an agent may set for one of its runs."""
    for measure, limit in run.limits.items():
        if measure in measures and getattr(run, measure) > limit - (measure in MEASURED):
            shown = unscaled(measure, limit)
            return endings.denied("budget_exhausted", f"This run's limit of {shown:g} {measure} is used up.")
    return None


def exhausted(budget: Budget) -> Ending:
    return endings.denied("budget_exhausted", f"{_describe(budget)} Do not retry.")


def reading(gauge: Gauge) -> dict[str, Any]:
    budget = gauge.budget
    described = {"name": budget.name, "per": budget.per, "window": budget.window}
    return described | _figures(gauge.measure, gauge.limit, gauge.used())


def own_readings(run: Run) -> list[dict[str, Any]]:
    return [
        {"name": f"run:{measure}", "per": "run", "window": None}
        | _figures(measure, limit, getattr(run, measure))
        for measure, limit in run.limits.items()
    ]


def _figures(measure: str, limit: int, used: int) -> dict[str, Any]:
    figures = {"limit": limit, "used": used, "remaining": max(0, limit - used)}
    return {"measure": measure, **{name: unscaled(measure, amount) for name, amount in figures.items()}}


def _describe(budget: Budget) -> str:
    return f"This would exceed the budget {budget.name} ({budget.limit:,.15g} for each {budget.per})."


def _in_lock_order(budgets: Iterable[Budget], run: Run) -> list[Gauge]:
    return sorted(
        (Gauge.of(budget, run) for budget in budgets), key=lambda gauge: _lock_order(gauge.measure, gauge.id)
    )


def _lock_order(measure: str, meter_id: str) -> tuple[bool, str]:
    """Amounts last, because a call reserves them after the rest, perhaps in the same transaction."""
    return measure == "amount", meter_id


def _reservations(call: Call) -> list[Spend]:
    return plain.select(Spend, "call_id = %s AND settled_at IS NULL", call.id)


def _amount(budget: Budget, variables: Variables) -> int | None:
    """What to reserve, or None when the budget does not apply to this call."""
    if budget.when is not None and not expression(budget.when).evaluate(variables, bool):
        return None
    if budget.amount is None:
        return int(budget.measure == "calls")
    amount: int = expression(budget.amount).evaluate(variables, int)
    if not 0 <= amount < 2**53:
        raise ExpressionError("An amount must be a non-negative integer.")
    return amount


def _reserve(call: Call, gauge: Gauge, amount: int | None, spend: Spend | None) -> bool:
    """Whether it fits. A budget that holds keeps the reservation even when it does not."""
    # Other calls may have used a measured budget up while this one queued. An approved call goes ahead.
    must_look_again = gauge.measure in MEASURED and amount is not None and not call.round
    if spend and (amount or 0) <= spend.amount and not must_look_again:
        if amount != spend.amount:
            meters.adjust(gauge.id, (amount or 0) - spend.amount)
            plain.update(Spend, {"id": spend.id}, amount=amount or 0)
        return True
    if amount is None or (gauge.measure in REPORTED and call.round):
        return True
    holds = gauge.budget.then == "hold"
    more = amount - (spend.amount if spend else 0)
    fits = gauge.add(more, up_to=gauge.limit - (gauge.measure in MEASURED), regardless=holds)
    if (fits or holds) and gauge.measure not in REPORTED:
        if spend:
            plain.update(Spend, {"id": spend.id}, amount=amount)
        else:
            plain.insert(Spend(meter_id=gauge.id, call_id=call.id, amount=amount, measure=gauge.measure))
    return fits
