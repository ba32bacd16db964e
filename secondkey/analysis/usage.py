"""Whether a draft's budget would have had room for a recorded call."""

import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import accumulate

from django.db.models import Q
from django.db.models.functions import Coalesce

from dispatch.calls.meters import Gauge, scope_of
from dispatch.catalog.in_force import Catalog, catalog_by_id
from dispatch.models import Call, CatalogVersion, Spend, Turn, first_id_at
from dispatch.policy import budgets, wording
from dispatch.policy.cel.expressions import ExpressionError
from dispatch.policy.endings import UNFINISHED, Status
from dispatch.policy.terms import Budget
from secondkey.analysis.verdicts import recorded_facts

# When it began to count, when it was settled if it has been, and how much.
Use = tuple[datetime, datetime | None, int]


class Ledger:
    """One budget's usage in one scope, at any moment."""

    def __init__(self, uses: Iterable[Use], window: float | None) -> None:
        changes = []
        for began, settled, amount in uses:
            changes.append((began, amount))
            if settled and window:
                changes.append((settled + timedelta(seconds=window), -amount))
        changes.sort()
        self._moments = [moment for moment, _ in changes]
        self._totals = list(accumulate((amount for _, amount in changes), initial=0))

    def before(self, moment: datetime) -> int:
        return self._totals[bisect_left(self._moments, moment)]


@dataclass
class Recount:
    """What a budget that never ran would have counted."""

    by_scope: dict[str, Ledger]
    uncounted: Ledger  # calls whose share cannot be told, one each


def stopped_by(call: Call, catalog: Catalog) -> set[str]:
    """The budgets that held or denied it."""
    held = {hold["name"] for hold in call.holds}
    told = call.result["message"] if call.error_code == "budget_exhausted" and call.result else ""
    return {
        budget.name
        for budget in catalog.config.budgets
        if budgets.hold_of(budget).name in held or wording.exhausted(budget).message == told
    }


def room_as_recorded(stopped: set[str], budget: Budget, amount: int) -> bool:
    return budget.name not in stopped and budgets.has_room(budget, amount, used=0)


@dataclass
class History:
    tenant: str
    draft: Catalog
    since: datetime
    deadline: float  # of time.monotonic()
    _recounts: dict[str, Recount | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._metered = lru_cache(maxsize=4096)(_metered)

    def has_room(self, call: Call, stopped: set[str], budget: Budget, amount: int) -> bool | None:
        """None if the record cannot tell."""
        if not budgets.has_room(budget, amount, used=0):
            return False
        was = self._counterpart(budget, catalog_by_id(call.catalog_id))
        if was is None:
            used = self._recounted(budget, call)
        elif was.name in stopped and _is_as_tight(budget, was):
            return False
        elif was.name not in stopped and _is_as_tight(was, budget):
            return True
        else:
            used = self._metered(Gauge.of(was, call.run).id, budget.window).before(call.created_at)
        return None if used is None else budgets.has_room(budget, amount, used=used)

    def _counterpart(self, budget: Budget, catalog: Catalog) -> Budget | None:
        """The recorded budget that counted the same things, whatever its name, limit and window."""
        if budget.measure == "cost" and catalog.config.prices != self.draft.config.prices:
            return None
        alike = [each for each in catalog.config.budgets if _what_counts(each) == _what_counts(budget)]
        return min(alike, key=lambda each: each.name != budget.name, default=None)

    def _recounted(self, budget: Budget, call: Call) -> int | None:
        if budget.measure in budgets.MEASURED:  # no call's own share is stored, but the run's total bounds it
            total = getattr(call.run, budget.measure)
            return total if budget.per == "run" and budgets.has_room(budget, 0, used=total) else None
        if budget.name not in self._recounts:
            self._recounts[budget.name] = self._recount(budget)
        recount = self._recounts[budget.name]
        if recount is None or recount.uncounted.before(call.created_at):
            return None
        ledger = recount.by_scope.get(scope_of(budget, call.run))
        return ledger.before(call.created_at) if ledger else 0

    def _recount(self, budget: Budget) -> Recount | None:
        start = self.since - timedelta(seconds=budget.window or 0)
        source = self._turns if budget.measure in budgets.REPORTED else self._calls
        uses: dict[str | None, list[Use]] = defaultdict(list)
        for scope, use in source(budget, start):
            uses[scope].append(use)
            if time.monotonic() > self.deadline:
                return None
        by_scope = {scope: Ledger(each, budget.window) for scope, each in uses.items() if scope is not None}
        return Recount(by_scope, Ledger(uses[None], budget.window))

    def _turns(self, budget: Budget, start: datetime) -> Iterator[tuple[str | None, Use]]:
        turns = Turn.objects.filter(run__tenant_id=self.tenant, created_at__gte=start)
        for turn in turns.select_related("run__agent").defer("run__task", "run__answer").iterator():
            at = turn.created_at
            if budget.measure == "cost" and turn.tokens and not self._is_priced_alike(turn):
                yield None, (at, at, 1)
            else:
                used = {"turns": 1, "tokens": turn.tokens, "cost": turn.cost}
                yield scope_of(budget, turn.run), (at, at, used[budget.measure or ""])

    def _is_priced_alike(self, turn: Turn) -> bool:
        versions = CatalogVersion.objects.filter(tenant_id=self.tenant, applied_at__lte=turn.created_at)
        then = catalog_by_id(versions.order_by("-number").values_list("id", flat=True).first())
        return then.config.prices == self.draft.config.prices

    def _calls(self, budget: Budget, start: datetime) -> Iterator[tuple[str | None, Use]]:
        counted = Q(status__in=(*UNFINISHED, Status.SUCCEEDED, Status.UNREPORTED))
        if budget.measure == "calls":
            probed = Q(error_code=wording.NOT_FOUND_OR_FORBIDDEN.code)
            counted |= Q(attempts__gt=0) | Q(status=Status.FAILED) | probed
        calls = Call.objects.filter(counted, tenant_id=self.tenant, id__gte=first_id_at("call", start))
        unread = ("result", "diagnostics", "second_look", "run__task", "run__answer")
        for call in calls.select_related("run__agent").defer(*unread).iterator(500):
            tool = self.draft.find(call.tool)
            if tool is None or budget not in tool.budgets:
                continue
            settled = None if call.status in UNFINISHED else call.changed_at
            try:
                amount = call.facts and budgets.amount_of(budget, recorded_facts(call, tool))
            except ExpressionError:
                continue  # the draft would deny it, and the replay lists it for that
            if call.facts is None:
                yield None, (call.created_at, settled, 1)
            elif amount:
                yield scope_of(budget, call.run), (call.created_at, settled, amount)


def _metered(meter_id: str, window: float | None) -> Ledger:
    """What the gateway itself counted."""
    spends = Spend.objects.filter(meter_id=meter_id, amount__gt=0)
    rows = spends.values_list("measure", Coalesce("call__created_at", "settled_at"), "settled_at", "amount")
    uses = (
        (settled if measure in budgets.MEASURED else began, settled, amount)
        for measure, began, settled, amount in rows.iterator()
    )
    return Ledger(uses, window)


def _what_counts(budget: Budget) -> object:
    return budget.per, budget.measure, budget.amount, budget.when, budget.tools and set(budget.tools)


def _is_as_tight(one: Budget, other: Budget) -> bool:
    forever = float("inf")
    return one.limit <= other.limit and (one.window or forever) >= (other.window or forever)
