"""Counting usage. A meter's row is locked by whatever changes it, which makes each step atomic."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.db.models import Q, Sum
from django.utils import timezone

from accounts.vault import keyed_hash
from audit import plain
from dispatch.config.policy import Budget
from dispatch.models import Meter, Run, Spend

# Usage is stored in whole numbers: cost in millionths, seconds in thousandths.
SCALE = {"cost": 1_000_000, "seconds": 1000}
_ADD = "UPDATE dispatch_meter SET total = total + %s WHERE id = %s"


def scaled(measure: str, amount: float) -> int:
    return min(round(amount * SCALE.get(measure, 1)), 2**62)


def unscaled(measure: str, amount: int) -> float:
    return amount / SCALE[measure] if measure in SCALE else amount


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

    def add(self, amount: int, *, up_to: int, regardless: bool = False) -> bool:
        """Add the amount if the total stays within `up_to`, or `regardless`. Says whether it did stay."""
        if plain.execute(
            f'{_ADD} AND "window" = %s AND total <= %s', amount, self.id, self.window, up_to - amount
        ):
            return True
        self.lock()
        used = self.used()
        fits = used + amount <= up_to
        Meter.objects.filter(id=self.id).update(
            window=self.window, total=used + amount if fits or regardless else used
        )
        return fits

    def lock(self) -> None:
        if plain.select(Meter, "id = %s", self.id, lock=True):
            return
        row = Meter(
            id=self.id, tenant_id=self.tenant, budget=self.budget.name, scope=self.scope, window=self.window
        )
        Meter.objects.bulk_create([row], ignore_conflicts=True)
        plain.select(Meter, "id = %s", self.id, lock=True)


def adjust(meter_id: str, difference: int) -> None:
    if difference:
        plain.execute(_ADD, difference, meter_id)
