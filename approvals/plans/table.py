"""A plan's rows and their totals, as one user may see them."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from accounts.models import User
from accounts.secrets import Secrets
from approvals import access, masking, money
from approvals.meters import Reading
from approvals.overlaps import Overlap, overlaps_of
from approvals.plans.access import rounds_of
from approvals.plans.listing import sums_of
from approvals.summary import CallSummary
from dispatch.calls.meters import Gauge
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Approval, Call, Plan, Spend
from dispatch.policy import quorum
from dispatch.policy.effect import Effect
from dispatch.policy.endings import UNFINISHED, Status
from dispatch.values.money import Money


@dataclass(eq=False)
class Row:
    user: User
    position: int
    call: Call
    approval: Approval | None  # its round under the plan's digest
    glance: CallSummary
    spends: dict[str, int]  # by meter
    odd: list[str] = field(default_factory=list)

    @property
    def is_open(self) -> bool:
        return bool(self.approval and self.approval.state == Approval.State.OPEN)

    @cached_property
    def has_seat(self) -> bool:
        return bool(self.approval and self.is_open and not access.why_no_seat(self.user, self.approval))

    @cached_property
    def is_mine(self) -> bool:
        """Whether this user's approval of the plan would be cast on it."""
        return bool(self.approval and self.has_seat and not access.has_approved(self.user, self.approval))

    @property
    def is_grave(self) -> bool:
        return not {"untrusted", "in doubt", "duplicate", "check the address"}.isdisjoint(self.odd)

    @property
    def stands_alone(self) -> bool:
        """It waits for votes that the plan's cannot give."""
        return self.call.status == Status.PENDING_APPROVAL and not self.is_open

    @property
    def counts(self) -> bool:
        """Toward the totals: it is under the digest, and has run or still may."""
        is_under = self.approval and self.approval.round == self.call.round
        return bool(is_under) and self.call.status in (*UNFINISHED, Status.SUCCEEDED)

    @cached_property
    def _sight(self) -> tuple[Effect | None, bool]:
        approval = self.approval
        if not (approval and approval.shown):
            return None, False
        shown, is_masked = masking.shown_to(self.user, approval)
        if is_masked and self.has_seat and masking.has_revealed(self.user, approval):
            return masking.revealed(approval), False
        return shown, is_masked

    @property
    def shown(self) -> Effect | None:
        return self._sight[0]

    @property
    def is_masked(self) -> bool:
        return self._sight[1]

    @cached_property
    def must_reveal(self) -> bool:
        approval, shown = self.approval, self.shown
        if not (approval and shown and self.is_masked and self.is_mine):
            return False
        return masking.must_reveal(self.user, approval, shown)

    @cached_property
    def arguments(self) -> dict[str, Any]:
        if self.shown:
            return self.shown.arguments
        redactor = self.glance.redactor
        return dict(redactor.value(json.loads(self.call.arguments))) if redactor else {}

    @cached_property
    def amount(self) -> Money | None:
        return money.amount_of(self.glance.tool, self.arguments) if self.glance.tool else None

    @cached_property
    def tally(self) -> quorum.Tally | None:
        return self.approval.tally() if self.approval else None


@dataclass
class ToolTotal:
    tool: str
    calls: int
    amounts: list[Money]


class Table:
    def __init__(self, user: User, plan: Plan) -> None:
        self.user, self.plan = user, plan
        rounds = {each.call_id: each for each in rounds_of(plan)}
        others = Call.objects.select_related("run", "agent").in_bulk(set(plan.call_ids) - set(rounds))
        spends: defaultdict[str, dict[str, int]] = defaultdict(dict)
        reserved = Spend.objects.filter(call__plan=plan).values_list("call_id", "meter_id", "amount")
        for call_id, meter_id, amount in reserved:
            spends[call_id][meter_id] = amount
        self.secrets = secrets = Secrets(plan.tenant_id)
        rows: dict[str, Row] = {}
        for position, id in enumerate(plan.call_ids):
            call = rounds[id].call if id in rounds else others[id]
            rows.setdefault(
                id, Row(user, position, call, rounds.get(id), CallSummary(call, secrets), spends[id])
            )
        self.rows = list(rows.values())
        self.counted = [row for row in self.rows if row.counts]
        self.waiting = [row.approval for row in self.rows if row.approval and row.is_open]
        self.mine = [row.approval for row in self.rows if row.approval and row.is_mine]

    @cached_property
    def amounts(self) -> list[Money]:
        return sums_of(row.amount for row in self.counted)

    @cached_property
    def by_tool(self) -> list[ToolTotal]:
        """The commonest first."""
        rows = defaultdict(list)
        for row in self.counted:
            rows[row.call.tool].append(row)
        totals = (
            ToolTotal(tool, len(each), sums_of(row.amount for row in each)) for tool, each in rows.items()
        )
        return sorted(totals, key=lambda total: -total.calls)

    @cached_property
    def budgets(self) -> list[Reading]:
        """Each budget that the rows count against, with their sum as its `own`."""
        own = Counter[str]()
        for row in self.counted:
            own.update(row.spends)
        gauges = (
            Gauge.of(each, self.plan.run) for each in current_catalog(self.plan.tenant_id).config.budgets
        )
        return [Reading(gauge, gauge.used(), own[gauge.id]) for gauge in gauges if own[gauge.id]]

    @cached_property
    def overlaps(self) -> dict[str, Overlap]:
        return overlaps_of([row.call for row in self.rows if row.call.is_open])

    @cached_property
    def requirements(self) -> set[str]:
        return {name for each in self.mine or self.waiting for name in quorum.requirements(each.terms)}

    @property
    def must_reveal(self) -> bool:
        return any(row.must_reveal for row in self.rows)
