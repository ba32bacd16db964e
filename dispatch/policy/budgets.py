"""What a call counts against each budget, and whether that fits."""

from dispatch.policy import wording
from dispatch.policy.cel.expressions import ExpressionError, evaluate, reads_resource
from dispatch.policy.facts import Facts
from dispatch.policy.holds import Hold
from dispatch.policy.terms import Budget

# Reported with a turn, so already spent when its calls are judged.
REPORTED = ("turns", "tokens", "cost")
# Known only once a call has run, so the call that crosses the limit finishes, and the next is stopped.
MEASURED = ("seconds", "result_bytes")
MEASURES = ("calls", *REPORTED, *MEASURED)
# Usage is kept in whole numbers: cost in millionths, seconds in thousandths.
SCALE = {"cost": 1_000_000, "seconds": 1000}


def scaled(measure: str, amount: float) -> int:
    return min(round(amount * SCALE.get(measure, 1)), 2**62)


def unscaled(measure: str, amount: int) -> float:
    return amount / SCALE[measure] if measure in SCALE else amount


def needs_resource(budget: Budget) -> bool:
    return reads_resource(budget.when) or reads_resource(budget.amount)


def waits_for_effect(budget: Budget) -> bool:
    """Whether it is reserved only at the last decision, and not at intake."""
    return budget.amount is not None or needs_resource(budget)


def amount_of(budget: Budget, facts: Facts) -> int | None:
    """What to reserve, or None when the budget does not apply to this call."""
    if budget.when is not None and not evaluate(budget.when, facts, bool):
        return None
    if budget.amount is None:
        return int(budget.measure == "calls")
    amount: int = evaluate(budget.amount, facts, int)
    if not 0 <= amount < 2**53:
        raise ExpressionError("An amount must be a non-negative integer.")
    return amount


def has_room(budget: Budget, amount: int, *, used: int) -> bool:
    """A measured budget needs something left, since the call's share is not known yet."""
    return used + amount <= scaled(budget.measure or "amount", budget.limit) - (budget.measure in MEASURED)


def hold_of(budget: Budget) -> Hold:
    return Hold.of("budget", budget.name, wording.would_exceed(budget), budget)
