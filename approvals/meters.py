"""Budgets, drawn as meters."""

from dataclasses import dataclass

from django.db.models import Sum

from dispatch.calls.meters import Gauge
from dispatch.catalog.in_force import Catalog
from dispatch.models import Call, Meter, Run
from dispatch.policy.budgets import unscaled
from dispatch.policy.terms import Budget
from dispatch.values.money import Money

NEARLY_FULL = 0.8
# A meter's stored total can overstate, so a few more are read than are shown.
CANDIDATES = 5


@dataclass(frozen=True)
class Reading:
    gauge: Gauge
    used: int
    own: int = 0  # one call's part of `used`
    holder: str = ""  # whose usage this is

    @property
    def budget(self) -> Budget:
        return self.gauge.budget

    @property
    def words(self) -> str:
        unit = "" if self.gauge.measure == "amount" else " " + self.gauge.measure.replace("_", " ")
        return f"{self._figure(self.used)} of {self._figure(self.gauge.limit)}{unit}"

    @property
    def own_words(self) -> str:
        return self._figure(self.own)

    @property
    def percent(self) -> float:
        return self._percent(self.used)

    @property
    def percent_before(self) -> float:
        return self._percent(self.used - self.own)

    @property
    def tone(self) -> str:
        limit = self.gauge.limit
        return "bad" if self.used >= limit else "warn" if self.used >= limit * NEARLY_FULL else "info"

    def _figure(self, amount: int) -> str:
        figure, currency = unscaled(self.gauge.measure, amount), self.budget.currency
        return str(Money(round(figure), currency)) if currency else f"{figure:,.15g}"

    def _percent(self, amount: int) -> float:
        return round(100 * amount / max(self.gauge.limit, self.used, 1), 1)


def impact_of(call: Call, budgets: list[Budget]) -> list[Reading]:
    """The budgets in which a call has a reservation."""
    own = dict(call.spends.values_list("meter_id").annotate(Sum("amount")))
    gauges = (Gauge.of(budget, call.run) for budget in budgets)
    return [Reading(gauge, gauge.used(), own[gauge.id]) for gauge in gauges if own.get(gauge.id)]


def of_run(run: Run, catalog: Catalog) -> list[Reading]:
    gauges = (Gauge.of(budget, run) for budget in catalog.config.budgets if budget.per == "run")
    return [Reading(gauge, gauge.used()) for gauge in gauges]


def fullest(tenant: str, budget: Budget) -> list[Reading]:
    """The scopes that have used most of a budget, fullest first. Of runs, only the latest count."""
    meters = Meter.objects.filter(tenant_id=tenant, budget=budget.name).order_by("-total")
    names = {}
    if budget.per == "run":
        names = dict(Run.objects.filter(tenant_id=tenant).order_by("-id").values_list("id", "name")[:50])
        meters = meters.filter(id__in=[Gauge(budget, tenant, run).id for run in names])
    gauges = [Gauge(budget, tenant, scope) for scope in meters.values_list("scope", flat=True)[:CANDIDATES]]
    readings = [Reading(each, each.used(), holder=names.get(each.scope, each.scope)) for each in gauges]
    used = sorted((each for each in readings if each.used), key=lambda each: -each.used)
    return used or [Reading(Gauge(budget, tenant, ""), 0)]
