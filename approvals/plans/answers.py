"""A plan as the reviewers' routes give it."""

from collections.abc import Callable
from typing import Any

from accounts.models import User
from approvals.plans import oddities
from approvals.plans.table import Row, Table
from approvals.plans.voting import confirmation_phrase
from dispatch.api.plans import review_url
from dispatch.api.responses import Described
from dispatch.models import Approval, Plan
from dispatch.policy.budgets import unscaled
from dispatch.policy.endings import Status
from dispatch.values.money import Money

Json = dict[str, Any]


class PlanItem(Described):
    """The answer for a plan's id. Each of its rows also keeps its own item and routes, and names its
    `plan`."""

    plan: str
    """The plan's id."""
    status: str
    """`inspecting`, `pending_approval`, `decided` or `done`."""
    title: str
    """The agent's words."""
    digest: str | None
    """The hash that a vote on the whole plan binds."""
    independent: bool
    """Later calls continue when one fails or is excluded."""
    masked: bool
    """Some values are hidden by `redact`."""
    must_reveal: bool
    """Part of what will run is masked, so you must reveal it before you approve."""
    requires: list[str]
    """What an approval needs beside its digest."""
    confirmation: str
    """What to send as the confirmation: the names of the tools that ask for one."""
    holds: list[Json]
    """The holds that are on it."""
    votes: list[Json]
    """The votes so far. Each has its
    [`marks`](../guides/accounts.md#when-someone-else-could-hold-an-account)."""
    needed: int
    """How many approvals it needs in all."""
    items: list[Json]
    """Each call's item, with its `position`, `amount`, why it is `odd`, the calls that it `needs`, and why it
    was `passed_over`. One outside the plan's digest has a null `digest`."""
    totals: Json
    """`calls`, `tools`, `amounts` and `budgets`, for the rows under the digest that have run or still may."""


def plan_item(user: User, plan: Plan, item_of: Callable[[Approval], Json]) -> Json:
    table = Table(user, plan)
    oddities.mark(table)
    items = [_row(row, item_of) for row in table.rows]
    rounds = [item for item in items if item["digest"]]
    votes = {(vote["user"], vote["approve"]): vote for item in rounds for vote in item["votes"]}
    return {
        "plan": plan.id,
        "status": _status(table),
        "url": review_url(plan.id),
        "title": plan.title,
        "agent": plan.run.agent.name,
        "run": plan.run.name,
        "digest": plan.digest or None,
        "independent": plan.independent,
        "masked": any(item["masked"] for item in rounds),
        "must_reveal": table.must_reveal,
        "requires": sorted(table.requirements),
        "confirmation": confirmation_phrase(table.mine),
        "holds": list({hold["name"]: hold for item in rounds for hold in item["holds"]}.values()),
        "votes": list(votes.values()),
        "needed": max((item["needed"] for item in rounds), default=0),
        "expires_at": min((each.expires_at for each in table.waiting), default=None),
        "items": items,
        "totals": _totals(table),
    }


def _status(table: Table) -> str:
    if table.plan.looking_at:
        return "inspecting"
    if table.waiting:
        return Status.PENDING_APPROVAL
    return "decided" if any(row.call.is_open for row in table.rows) else "done"


def _row(row: Row, item_of: Callable[[Approval], Json]) -> Json:
    call = row.call
    unheld = {"call": call.id, "status": call.status, "tool": call.tool, "digest": None}
    return {
        **(item_of(row.approval) if row.approval else {**unheld, "arguments": row.arguments}),
        "position": row.position,
        "amount": row.amount and _money(row.amount),
        "odd": row.odd,
        "passed_over": call.passed_over or None,
        "needs": [id for id, must in call.after.items() if must],
    }


def _totals(table: Table) -> Json:
    return {
        "calls": len(table.counted),
        "tools": {total.tool: total.calls for total in table.by_tool},
        "amounts": [_money(amount) for amount in table.amounts],
        "budgets": [
            {
                "name": each.budget.name,
                "plan": unscaled(each.gauge.measure, each.own),
                "used": unscaled(each.gauge.measure, each.used),
                "limit": each.budget.limit,
            }
            for each in table.budgets
        ],
    }


def _money(amount: Money) -> Json:
    return {"currency": amount.currency, "minor_units": amount.minor_units, "text": str(amount)}
