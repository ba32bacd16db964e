"""A plan as one row of a list. Everyone with a role sees lists, so its amounts are read as redacted."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import Max

from accounts.models import User
from approvals import access, money
from approvals.overlaps import overlaps_of
from approvals.plans.access import rounds_of
from approvals.recipients import with_strange_addresses
from approvals.summary import CallSummary
from dispatch.models import Approval, Call, Plan, Vote
from dispatch.policy.endings import Status
from dispatch.policy.quorum import Tally
from dispatch.values.money import Money


def sums_of(amounts: Iterable[Money | None]) -> list[Money]:
    """One for each currency."""
    sums = Counter[str]()
    for amount in filter(None, amounts):
        sums[amount.currency] += amount.minor_units
    return [Money(units, currency) for currency, units in sorted(sums.items())]


def headline(tools: Counter[str], amounts: list[Money]) -> str:
    count = tools.total()
    whither = next(iter(tools)) if len(tools) == 1 else f"{len(tools)} tools"
    worth = f", for {' and '.join(map(str, amounts))}" if amounts else ""
    return f"{count:,} call{'s' * (count != 1)} to {whither}{worth}"


@dataclass
class PlanRow:
    user: User
    plan: Plan
    listed: bool = True  # as for a call's row

    @property
    def key(self) -> str:
        return self.plan.id

    @cached_property
    def sorts(self) -> list[Approval]:
        """Of the waiting rounds with the same seats and the same voters, one."""
        waiting = self.plan.approvals.filter(state=Approval.State.OPEN).order_by("id")
        voters = defaultdict(list)
        for id, *vote in Vote.objects.filter(approval__in=waiting).values_list("approval", "user", "met"):
            voters[id].append(repr(vote))
        firsts: dict[str, int] = {}
        for id, *terms in waiting.values_list("id", "holds", "escalated_to"):
            firsts.setdefault(repr([terms, sorted(voters[id])]), id)
        return list(rounds_of(self.plan).filter(id__in=firsts.values()).defer("shown"))

    @property
    def is_mine(self) -> bool:
        return any(access.is_for(self.user, each) for each in self.sorts)

    @property
    def has_seat(self) -> bool:
        return any(not access.why_no_seat(self.user, each) for each in self.sorts)

    @property
    def tally(self) -> Tally:
        """That of the row which lacks the most votes."""
        return max((each.tally() for each in self.sorts), key=lambda one: one.needed - len(one.approvers))

    @property
    def holds(self) -> list[str]:
        return list(dict.fromkeys(hold.label for each in self.sorts for hold in each.terms))

    @cached_property
    def _rounds(self) -> list[Approval]:
        """Those that wait. When none does, all that did."""
        rounds = self.plan.approvals.select_related("call").defer("shown", "call__result", "call__facts")
        found = list(rounds.filter(state=Approval.State.OPEN) if self.sorts else rounds)
        for each in found:
            each.call.run = self.plan.run
        return found

    @cached_property
    def _glances(self) -> dict[tuple[object, str], CallSummary]:
        """What is hidden depends on the tool, so one call of each stands for the rest."""
        calls = {(each.call.catalog_id, each.call.tool): each.call for each in self._rounds}
        return {sort: CallSummary(call) for sort, call in calls.items()}

    def _amount_of(self, call: Call) -> Money | None:
        glance = self._glances[call.catalog_id, call.tool]
        if not (glance.tool and glance.tool.input.money_marks and glance.redactor and call.arguments):
            return None
        return money.amount_of(glance.tool, glance.redactor.value(json.loads(call.arguments)))

    @cached_property
    def headline(self) -> str:
        calls = [each.call for each in self._rounds]
        amounts = sums_of(map(self._amount_of, calls))
        return headline(Counter(call.tool for call in calls), amounts) if calls else "A plan"

    @property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(each for glance in self._glances.values() for each in glance.caveats))

    @property
    def warnings(self) -> list[tuple[str, str]]:
        """Each with its tone, in the words that a call's row would have."""
        rounds = self._rounds if self.sorts else []
        overlaps = overlaps_of([each.call for each in rounds]).values()
        found = {
            ("duplicate", "bad"): any(each.is_identical for each in overlaps),
            ("same resource", "warn"): any(not each.is_identical for each in overlaps),
            ("check the address", "bad"): any(with_strange_addresses(each.call) for each in rounds),
            ("untrusted values", "warn"): any(each.untrusted for each in rounds),
        }
        return [warning for warning, applies in found.items() if applies]

    @property
    def expires_at(self) -> datetime:
        return min(each.expires_at for each in self._rounds)

    @property
    def decided_at(self) -> datetime | None:
        last: datetime | None = self.plan.approvals.aggregate(last=Max("decided_at"))["last"]
        return last

    @cached_property
    def outcomes(self) -> list[tuple[str, int]]:
        statuses = Call.objects.filter(approvals__plan=self.plan).values_list("status", flat=True)
        return Counter(statuses).most_common()

    @property
    def is_under_way(self) -> bool:
        return any(status in (Status.QUEUED, Status.RUNNING) for status, _ in self.outcomes)

    @property
    def voters(self) -> list[tuple[str, bool, int]]:
        votes = Vote.objects.filter(approval__plan=self.plan).order_by("id")
        counts = Counter(votes.values_list("user__name", "approve"))
        return [(name, approve, count) for (name, approve), count in counts.items()]


def plan_rows(user: User, ids: set[str], *, listed: bool = True) -> dict[str, PlanRow]:
    plans = Plan.objects.filter(tenant_id=user.tenant_id).defer("call_ids").select_related("run__agent")
    return {id: PlanRow(user, plan, listed) for id, plan in plans.in_bulk(ids).items()}
