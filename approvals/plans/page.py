"""Everything that a plan's page says, beyond its table."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import Any

from accounts.interventions import Custody
from accounts.models import User
from approvals import access, money
from approvals.diffs import Change
from approvals.figures import as_shown
from approvals.layout import Layout
from approvals.plans import oddities
from approvals.plans.listing import headline
from approvals.plans.table import Row, Table
from approvals.plans.voting import confirmation_phrase
from audit.marks import describe
from dispatch.calls.loading import freeze_on
from dispatch.calls.plans.early import PassedOver
from dispatch.models import Freeze, Plan
from dispatch.policy.effect import Account
from dispatch.policy.endings import Status
from dispatch.policy.holds import Hold
from dispatch.values.money import DECIMALS, SYMBOLS
from dispatch.values.redaction import Redactor
from dispatch.values.strict import compact

# Longer arguments are folded, and so are longer changes. Neither is ever cut.
LONGEST_UNFOLDED = 300
MOST_CHANGES = 3
_WAITS_BECAUSE = {
    PassedOver.ALLOWED: "It needs no approval, and runs at its turn.",
    PassedOver.REFUSED: "It would be refused as things stand, and is judged again at its turn.",
    PassedOver.SAME_RESOURCE: "An earlier row changes the same thing, so it is judged at its turn.",
    PassedOver.UNAVAILABLE: "It could not be inspected yet, and is judged at its turn.",
}


@dataclass
class Line:
    """A row as it is drawn."""

    row: Row

    @property
    def number(self) -> int:
        return self.row.position + 1

    @property
    def headline(self) -> str:
        shown = self.row.shown
        return shown.preview["summary"] if shown and shown.preview else ""

    @cached_property
    def length(self) -> int:
        return len(compact(self.row.arguments))

    @property
    def is_long(self) -> bool:
        return self.length > LONGEST_UNFOLDED

    @property
    def arguments(self) -> list[tuple[str, Any]]:
        """In the schema's order, with money as money."""
        tool, given = self.row.glance.tool, self.row.arguments
        if tool is None:
            return []
        shown = as_shown(given, partial(money.currency_at, tool))
        return [(name, shown[name]) for name in dict.fromkeys([*tool.input.names, *shown]) if name in shown]

    @cached_property
    def _changes(self) -> list[Change]:
        tool, shown = self.row.glance.tool, self.row.shown
        found = Layout(tool, shown, {}).diff if tool and shown else None
        return found.changes if found else []

    @cached_property
    def changes(self) -> list[Change]:
        """Those that fit on a line. The rest are on the row's own page."""
        brief = (
            each for each in self._changes if len(str([each.before, each.after])) < LONGEST_UNFOLDED // 3
        )
        return [each for each in brief if not each.stretches][:MOST_CHANGES]

    @property
    def more_changes(self) -> int:
        return len(self._changes) - len(self.changes)

    @property
    def note(self) -> str:
        """Why this user's vote on the plan would not reach it, or what came of it."""
        row, call = self.row, self.row.call
        if row.stands_alone:
            return "It waits for a review of its own."
        if row.approval and row.is_open and not row.is_mine:
            return access.why_no_seat(row.user, row.approval) or "You have approved it."
        if call.status == Status.QUEUED and not call.round:
            return _WAITS_BECAUSE[PassedOver(call.passed_over)] if call.passed_over else ""
        return "" if call.error_code in (call.status, "") else call.error_code


class Page:
    def __init__(self, user: User, plan: Plan) -> None:
        self.user, self.plan, self.table = user, plan, Table(user, plan)
        if self.table.waiting:  # afterwards, the rows are read in the order that they run
            oddities.mark(self.table)
        self.odd = [Line(row) for row in oddities.odd_first(self.table.rows) if row.odd]
        self.rest = [Line(row) for row in self.table.rows if not row.odd]
        self.is_open = bool(self.table.waiting) and not plan.looking_at
        seated = [row.approval for row in self.table.rows if row.approval and row.has_seat]
        self.no_seat = access.why_cannot_vote(user, (seated or self.table.waiting)[0]) if self.is_open else ""
        self.needs_factor = self.no_seat == access.NEEDS_SECOND_FACTOR
        self.has_seat = self.is_open and not self.no_seat
        self.may_approve = self.has_seat and bool(self.table.mine)

    @property
    def headline(self) -> str:
        if tools := Counter(row.call.tool for row in self.table.counted):
            return headline(tools, self.table.amounts)
        return f"A plan of {headline(Counter(row.call.tool for row in self.table.rows), [])}"

    @property
    def outside(self) -> int:
        """How many rows the totals leave out."""
        return len(self.table.rows) - len(self.table.counted)

    @property
    def task(self) -> str:
        return Redactor().text(self.plan.run.task or "")

    @property
    def principal(self) -> str:
        return Redactor().text(self.plan.run.principal_id)

    @property
    def accounts(self) -> list[Account]:
        shown = [row.shown for row in self.table.counted if row.call.accounts and row.shown]
        return list({compact(each): each for effect in shown for each in effect.accounts}.values())

    @property
    def expires_at(self) -> datetime | None:
        return min((each.expires_at for each in self.table.waiting), default=None)

    @property
    def confirmation(self) -> str:
        return confirmation_phrase(self.table.mine)

    @cached_property
    def holds(self) -> list[tuple[Hold, int]]:
        """Each that is still waited on, with how many rows it holds."""
        terms = [hold for each in self.table.waiting for hold in each.terms]
        key = {(hold.label, hold.message): hold for hold in terms}
        counts = Counter((hold.label, hold.message) for hold in terms)
        return [(key[each], count) for each, count in counts.most_common()]

    @cached_property
    def voters(self) -> list[tuple[str, bool, str, int]]:
        """Each voter's name, vote and comment, with how many rows they cast it on."""
        redacted = Redactor(secrets=self.table.secrets.by_name.values())
        cast = Counter(
            (vote.user.name, vote.approve, vote.comment or "")
            for row in self.table.rows
            for vote in (row.approval.votes.all() if row.approval else ())
        )
        return [(name, approve, redacted.text(said), count) for (name, approve, said), count in cast.items()]

    @property
    def own_marks(self) -> list[str]:
        return [describe(mark, "your account") for mark in Custody.of(self.user).marks]

    @cached_property
    def freeze(self) -> Freeze | None:
        tools = {(each.call.tool, each.call.effect) for each in self.table.mine}
        found = (freeze_on(self.plan.tenant_id, self.plan.run.agent.name, *tool) for tool in tools)
        return next(filter(None, found), None)

    @property
    def for_script(self) -> dict[str, object]:
        """Which rows need which, a turn's reads among them, and how to write each currency."""
        rows = self.plan.rows.order_by("id").values_list("id", "after")
        currencies = {row.amount.currency for row in self.table.rows if row.amount}
        return {
            "needs": [[id, [each for each in after if after[each]]] for id, after in rows if after],
            "currencies": {code: [SYMBOLS.get(code), DECIMALS.get(code, 2)] for code in currencies},
        }
