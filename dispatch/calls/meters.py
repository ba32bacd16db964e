"""Counting usage. A meter's row is locked by whatever changes it, which makes each step atomic."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Any

from django.db.models import Q, Sum
from django.utils import timezone

from accounts.vault import keyed_hash
from dispatch.models import Call, Meter, Run, Spend
from dispatch.policy.budgets import REPORTED, amount_of, has_room, scaled, unscaled
from dispatch.policy.cel.expressions import ExpressionError
from dispatch.policy.facts import Facts
from dispatch.policy.judge import Charges
from dispatch.policy.terms import Budget
from secondkey_common import plain_sql

_READ = 'SELECT total, "window" FROM dispatch_meter WHERE id = %s'
_ADD = "UPDATE dispatch_meter SET total = total + %s WHERE id = %s"
_RESERVED = "SELECT meter_id, amount FROM dispatch_spend WHERE call_id = %s AND settled_at IS NULL"
_SETTLE = """
    UPDATE dispatch_spend SET settled_at = %s WHERE call_id = %s AND settled_at IS NULL
    RETURNING id, meter_id, measure, amount
"""


def scope_of(budget: Budget, run: Run) -> str:
    return {"run": run.id, "principal": run.principal_id, "agent": run.agent.name, "tenant": run.tenant_id}[
        budget.per
    ]


@dataclass(frozen=True)
class Gauge:
    """One budget, read in one scope."""

    budget: Budget
    tenant: str
    scope: str

    @classmethod
    def of(cls, budget: Budget, run: Run) -> "Gauge":
        return cls(budget, run.tenant_id, scope_of(budget, run))

    @cached_property
    def id(self) -> str:
        return keyed_hash(self.tenant, self.budget.name, self.budget.per, self.scope, self.measure)

    @property
    def measure(self) -> str:
        return self.budget.measure or "amount"

    @property
    def limit(self) -> int:
        return scaled(self.measure, self.budget.limit)

    @property
    def window(self) -> float:
        return self.budget.window or 0

    def used(self) -> int:
        """Reservations, and whatever was settled within the window."""
        spends = Spend.objects.filter(meter_id=self.id)
        if self.window:
            start = timezone.now() - timedelta(seconds=self.window)
            spends = spends.filter(Q(settled_at=None) | Q(settled_at__gt=start))
        return int(spends.aggregate(total=Sum("amount"))["total"] or 0)

    def lock(self, adding: int) -> int:
        """Its usage. The stored total may include what has left the window, so a full one is recounted."""
        while not (found := plain_sql.query(_READ + plain_sql.for_update(), self.id)):
            row = Meter(
                id=self.id,
                tenant_id=self.tenant,
                budget=self.budget.name,
                scope=self.scope,
                window=self.window,
            )
            Meter.objects.bulk_create([row], ignore_conflicts=True)
        ((total, window),) = found
        if window != self.window or not has_room(self.budget, adding, used=total):
            total = self.used()
            plain_sql.update(Meter, {"id": self.id}, window=self.window, total=total)
        return int(total)

    def reading(self) -> dict[str, Any]:
        described = {"name": self.budget.name, "per": self.budget.per, "window": self.budget.window}
        return described | _figures(self.measure, self.limit, self.used())


def lock_usage(call: Call, budgets: Iterable[Budget], facts: Facts) -> tuple[dict[str, int], dict[str, int]]:
    """By budget: what other calls have used, and what this one has reserved."""
    gauges = _in_lock_order(budgets, call.run)
    own = dict(plain_sql.query(_RESERVED, call.id)) if gauges and not call._state.adding else {}
    used = {}
    for gauge in gauges:
        with suppress(ExpressionError):  # the judge denies it
            amount, mine = amount_of(gauge.budget, facts), own.get(gauge.id, 0)
            if amount is not None or mine:
                used[gauge.budget.name] = gauge.lock(adding=(amount or 0) - mine) - mine
    return used, {gauge.budget.name: own[gauge.id] for gauge in gauges if gauge.id in own}


def reserve(call: Call, budgets: Iterable[Budget], charges: Charges, reserved: Mapping[str, int]) -> None:
    """Bring the call's reservations to what the judge charged. `lock_usage` has locked the meters."""
    for budget in budgets:
        if budget.name not in charges or budget.measure in REPORTED:
            continue
        gauge, amount, before = Gauge.of(budget, call.run), charges[budget.name], reserved.get(budget.name)
        _add(gauge.id, (amount or 0) - (before or 0))
        if before is None and amount is not None:
            plain_sql.insert(Spend(meter_id=gauge.id, call_id=call.id, amount=amount, measure=gauge.measure))
        elif before is not None and amount != before:
            call.spends.filter(meter_id=gauge.id, settled_at=None).update(amount=amount or 0)


def settle(call: Call, *, succeeded: bool, used: Mapping[str, int]) -> None:
    """Turn reservations into what was really used. An amount is used only by a success."""
    spends = plain_sql.query(_SETTLE, *plain_sql.stored(Spend, settled_at=timezone.now()), call.id)
    for spend_id, meter_id, measure, amount in sorted(spends, key=lambda spend: spend[1]):
        final = amount * succeeded if measure == "amount" else used[measure]
        if final != amount:
            _add(meter_id, final - amount)
            plain_sql.update(Spend, {"id": spend_id}, amount=final)


def charge_turn(run: Run, budgets: Iterable[Budget], used: Mapping[str, int]) -> bool:
    """Count a turn's usage, and say whether a budget that stops every call is now exceeded.

    It locks all the run's meters, because the turn's calls are about to reserve in no fixed order.
    """
    exceeded = False
    for gauge in _in_lock_order(budgets, run):
        budget, amount = gauge.budget, used.get(gauge.measure, 0)
        before = gauge.lock(adding=amount)
        if amount:
            _add(gauge.id, amount)
            plain_sql.insert(
                Spend(meter_id=gauge.id, amount=amount, measure=gauge.measure, settled_at=timezone.now())
            )
            stops_all = budget.then == "deny" and budget.tools is None and budget.when is None
            exceeded |= stops_all and not has_room(budget, amount, used=before)
    return exceeded


def lock_all(run: Run, budgets: Iterable[Budget]) -> None:
    """Before many calls reserve or settle in one transaction, in no fixed order."""
    for gauge in _in_lock_order(budgets, run):
        gauge.lock(adding=0)


def own_readings(run: Run) -> list[dict[str, Any]]:
    """Of the tighter budgets that an agent may set for one of its runs."""
    return [
        {"name": f"run:{measure}", "per": "run", "window": None}
        | _figures(measure, limit, getattr(run, measure))
        for measure, limit in run.limits.items()
    ]


def _figures(measure: str, limit: int, used: int) -> dict[str, Any]:
    figures = {"limit": limit, "used": used, "remaining": max(0, limit - used)}
    return {"measure": measure, **{name: unscaled(measure, amount) for name, amount in figures.items()}}


def _in_lock_order(budgets: Iterable[Budget], run: Run) -> list[Gauge]:
    return sorted((Gauge.of(budget, run) for budget in budgets), key=lambda gauge: gauge.id)


def _add(meter_id: str, difference: int) -> None:
    if difference:
        plain_sql.execute(_ADD, difference, meter_id)
