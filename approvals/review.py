"""Everything that the review page says of one round, as one user may see it."""

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

from accounts.interventions import Custody
from accounts.models import User
from approvals import access, freshness, granting, meters, rows
from approvals.diffs import Change, Diff, diff
from approvals.figures import as_shown
from approvals.layout import Layout
from approvals.masking import has_revealed, must_reveal, redactor_of_rows, revealed, shown_to
from approvals.overlaps import Overlap, overlaps_of
from approvals.recipients import with_strange_addresses
from approvals.summary import CallSummary
from approvals.vouchers import Vouching, vouching_of
from audit.marks import describe
from audit.proof.edits import edits_in
from audit.trace import events_of
from dispatch.calls.loading import freeze_on
from dispatch.models import Approval, Call, Freeze
from dispatch.policy import quorum
from dispatch.policy.effect import Effect
from dispatch.policy.holds import Hold
from dispatch.values.redaction import Redactor
from dispatch.values.rows import unpack

NEARBY = 5
# How many of a resource's calls are looked through for its writes.
REACH = 1000


class Review:
    def __init__(self, user: User, approval: Approval) -> None:
        self.user, self.approval, self.call = user, approval, approval.call
        self.glance = CallSummary(self.call)
        self.is_open = approval.state == Approval.State.OPEN
        self.no_seat = access.why_cannot_vote(user, approval)
        self.needs_factor = self.is_open and self.no_seat == access.NEEDS_SECOND_FACTOR
        self.has_seat = self.is_open and not self.no_seat
        self.may_approve = self.has_seat and access.is_for(user, approval)
        self.tally = approval.tally()
        self.requirements = quorum.requirements(approval.terms)

    @cached_property
    def _whole(self) -> Effect:
        return revealed(self.approval)

    @cached_property
    def _sight(self) -> tuple[Effect, bool]:
        return shown_to(self.user, self.approval)

    @cached_property
    def is_revealed(self) -> bool:
        return self.has_seat and self._sight[1] and has_revealed(self.user, self.approval)

    @cached_property
    def shown(self) -> Effect:
        return self._whole if self.is_revealed else self._sight[0]

    @property
    def is_masked(self) -> bool:
        return self._sight[1] and not self.is_revealed

    @cached_property
    def must_reveal(self) -> bool:
        return self.is_masked and must_reveal(self.user, self.approval, self.shown)

    @cached_property
    def layout(self) -> Layout:
        marks = {name: ["another address"] for name in self.strange_addresses}
        marks |= {name: ["unvouched"] for name in (self.vouching.doubted if self.vouching else ())}
        assert self.glance.tool
        return Layout(self.glance.tool, self.shown, marks)

    @cached_property
    def strange_addresses(self) -> list[str]:
        told = self.vouching.doubted if self.vouching else set()
        return (
            [name for name in with_strange_addresses(self.call) if name not in told] if self.is_open else []
        )

    @cached_property
    def vouching(self) -> Vouching | None:
        assert self.glance.tool
        arguments = self._whole.arguments, self.shown.arguments
        return vouching_of(self.call, self.glance.tool, *arguments, self.redactor_of_rows)

    @cached_property
    def overlap(self) -> Overlap | None:
        return overlaps_of([self.call]).get(self.call.id) if self.is_open else None

    @cached_property
    def freshness(self) -> str:
        return freshness.standing_of(self.approval)

    @cached_property
    def redactor_of_rows(self) -> Redactor:
        return redactor_of_rows(self.user, self.approval, is_revealed=self.is_revealed)

    def page_of_rows(self, number: str) -> rows.RowsView | None:
        return rows.view(unpack(self.shown.rows), self.redactor_of_rows, number) if self.shown.rows else None

    @cached_property
    def _previous(self) -> Approval | None:
        previous = self.call.approvals.filter(round=self.approval.round - 1).first()
        return previous if previous and previous.shown is not None else None

    @cached_property
    def rows_since_last_round(self) -> tuple[Diff, int] | None:
        """With how many more rows differ than it shows."""
        if not (self._previous and self._previous.effect.rows and self.shown.rows):
            return None
        redactor = redactor_of_rows(self.user, self.approval, is_revealed=False)  # a reveal is of one round
        changes, more = rows.differences(
            unpack(self._previous.effect.rows), unpack(self.shown.rows), redactor
        )
        return (Diff(changes, []), more) if changes else None

    @cached_property
    def since_last_round(self) -> Diff | None:
        if (previous := self._previous) is None:
            return None
        earlier = copy(self.approval)  # so that both sides are masked alike
        earlier.shown = previous.shown
        before = _compared(shown_to(self.user, earlier)[0], previous)
        changes = diff(before, _compared(self._sight[0], self.approval)).changes
        if in_rows := self.rows_since_last_round:  # which say all that the version and the counts would
            changes = [each for each in changes if not each.path.startswith(("version", "resource"))]
            return Diff(changes + in_rows[0].changes, [])
        # The rest follows from the arguments and the resource, so is news only if they are not.
        causes = [
            each
            for each in changes
            if each.steps[0] in ("arguments", "resource", "account", "tool_definition")
        ]
        return Diff([self._with_money(each) for each in causes or changes], [])

    def _with_money(self, change: Change) -> Change:
        assert self.glance.tool
        is_argument = change.steps[0] == "arguments"
        at = self.glance.tool.input.currency_at if is_argument else self.layout.money.currency_at
        before, after = (as_shown(side, at, change.steps[1:]) for side in (change.before, change.after))
        return replace(change, before=before, after=after)

    @property
    def holds(self) -> list[tuple[str, Hold, str | None]]:
        """Each hold's label, its terms, and the condition that it met."""
        conditions = {rule.name: rule.when for rule in self.glance.catalog.config.rules}
        return [(h.label, h, conditions.get(h.name)) for h in self.approval.terms]

    @property
    def votes(self) -> list[dict[str, Any]]:
        """Those that say more than a filled seat does."""
        votes = [vote for vote in self.approval.votes.all() if vote.comment or not vote.approve]
        redactor = self.glance.redactor or Redactor()
        return [
            {"name": v.user.name, "approve": v.approve, "comment": redactor.text(v.comment or "")}
            for v in votes
        ]

    @cached_property
    def marked_votes(self) -> list[dict[str, str]]:
        marks = access.marks_on_votes(self.approval)
        return [{"name": name, "deed": describe(m), "at": m["at"]} for name in marks for m in marks[name]]

    @cached_property
    def edits(self) -> list[dict[str, Any]]:
        """Of every round so far: what an editor wrote stays in the call when it is held again."""
        return edits_in(events_of(self.call.tenant_id, self.call.id)) if self.approval.round > 1 else []

    @property
    def own_marks(self) -> list[str]:
        return [describe(mark, "your account") for mark in Custody.of(self.user).marks]

    @property
    def link(self) -> str:
        """The preview's link, if it is one that a browser can safely follow."""
        link = self.shown.preview["link"] if self.shown.preview else ""
        return link if link.startswith(("https://", "http://")) else ""

    @property
    def is_last_seat(self) -> bool:
        return self.tally.needed - len(self.tally.approvers) == 1

    @property
    def confirmation(self) -> str:
        return access.confirmation_phrase(self.approval)

    @cached_property
    def grant_seconds(self) -> float | None:
        if self.glance.tool is None or self.glance.tool.config.high_impact:
            return None
        if not Custody.of(self.user).may_grant:
            return None
        holds = access.grantable_holds(self.user, self.approval)
        if self.is_grant_exact and len(holds) < len(self.approval.terms):
            return None  # the same call would be held again
        return min((hold.grantable or 0 for hold in holds), default=None)

    @cached_property
    def is_grant_exact(self) -> bool:
        return granting.must_be_exact(self.approval, self.glance.tool)

    @cached_property
    def grant_limits(self) -> list[granting.Limit]:
        return granting.limits_of(granting.ceiling_for(self.approval, self.glance.tool), self.glance.tool)

    @property
    def grant_limit(self) -> granting.Limit | None:
        return granting.adjustable(granting.ceiling_for(self.approval, self.glance.tool), self.glance.tool)

    @cached_property
    def coverable(self) -> list[CallSummary]:
        return [CallSummary(each.call) for each in granting.coverable(self.user, self.approval)]

    @cached_property
    def freeze(self) -> Freeze | None:
        call = self.call
        return freeze_on(call.tenant_id, call.agent.name, call.tool, call.effect) if self.is_open else None

    @cached_property
    def budgets(self) -> list[meters.Reading]:
        return meters.impact_of(self.call, self.glance.tool.budgets if self.glance.tool else [])

    @cached_property
    def task(self) -> str:
        return Redactor().text(self.call.run.task or "")

    @cached_property
    def earlier_calls(self) -> list[CallSummary]:
        return _nearby(self.call, run_id=self.call.run_id, id__lt=self.call.id)

    @cached_property
    def same_resource(self) -> list[CallSummary]:
        return on_same_resource(self.call)


def on_same_resource(call: Call) -> list[CallSummary]:
    """Writes have first claim on the list, so that a few reads cannot bury an earlier refund."""
    if not call.resource_key:
        return []
    others = Call.objects.filter(resource_key=call.resource_key).exclude(id=call.id).order_by("-id")
    writes_first = sorted(others.values_list("id", "effect")[:REACH], key=lambda each: each[1] != "write")
    return _nearby(call, id__in=[call_id for call_id, _ in writes_first[:NEARBY]])


def _nearby(call: Call, **which: object) -> list[CallSummary]:
    # A run and a resource's key each belong to one tenant.
    calls = Call.objects.filter(**which).exclude(id=call.id).defer("result", "diagnostics")
    return [CallSummary(each) for each in calls.order_by("-id")[:NEARBY]]


def _compared(shown: Effect, approval: Approval) -> dict[str, Any]:
    return {
        "arguments": shown.arguments,
        "resource": shown.resource
        if shown.resource is not None
        else shown.preview and shown.preview["before"],
        "version": shown.version,
        "request": shown.request,
        "account": {each["credential"]: each["name"] or each["id"] for each in shown.accounts},
        "summary": shown.preview and shown.preview["summary"],
        "tool_definition": approval.tool_version[:12],
    }
