"""Everything that the review page says of one round, as one user may see it."""

from copy import copy
from functools import cached_property
from typing import Any

from accounts.models import User
from approvals import access, meters
from approvals.diffs import Diff, diff, of_preview
from approvals.glance import Glance, hold_label
from approvals.sight import shown_to
from audit.events import Kind
from audit.trace import events_of
from dispatch import quorum, standing
from dispatch.digest import Shown
from dispatch.models import Approval, Call, Freeze
from dispatch.policy import Hold
from dispatch.values.paths import spell
from dispatch.values.redaction import Redactor

NEARBY = 5
# How many of a resource's calls are looked through for its writes.
REACH = 1000


class Review:
    def __init__(self, user: User, approval: Approval) -> None:
        self.user, self.approval, self.call = user, approval, approval.call
        self.glance = Glance(self.call)
        self.is_open = approval.state == Approval.State.OPEN
        self.no_seat = access.why_no_seat(user, approval)
        self.has_seat = self.is_open and not self.no_seat
        self.may_approve = access.is_for(user, approval)
        self.tally = quorum.tally(approval, self.call.run.principal_id)
        self.requirements = quorum.requirements(approval)

    @cached_property
    def _whole(self) -> Shown:
        return Shown.of(self.approval)

    @cached_property
    def _sight(self) -> tuple[Shown, bool]:
        return shown_to(self.user, self.approval)

    @cached_property
    def is_revealed(self) -> bool:
        """The log is what remembers a reveal, so there is none without its record."""
        mine = {"user": self.user.name, "round": self.approval.round}
        if not (self.has_seat and self._sight[1]):
            return False
        events = events_of(self.call.tenant_id, self.call.id)
        return any(each["kind"] == Kind.CALL_REVEALED and each["payload"] == mine for each in events)

    @cached_property
    def shown(self) -> Shown:
        return self._whole if self.is_revealed else self._sight[0]

    @property
    def is_masked(self) -> bool:
        return self._sight[1] and not self.is_revealed

    @cached_property
    def must_reveal(self) -> bool:
        """Whether something that will run is masked. A masked field that the call leaves alone is not."""
        return self.is_masked and _what_runs(self.shown) != _what_runs(self._whole)

    @cached_property
    def effect(self) -> Diff | None:
        return of_preview(self.shown.preview)

    @cached_property
    def since_last_round(self) -> Diff | None:
        previous = self.call.approvals.filter(round=self.approval.round - 1).first()
        if previous is None or previous.shown is None:
            return None
        earlier = copy(self.approval)  # so that both sides are masked alike
        earlier.shown = previous.shown
        before = _compared(shown_to(self.user, earlier)[0], previous)
        return Diff(diff(before, _compared(self._sight[0], self.approval)).changes, [])

    @property
    def arguments(self) -> list[tuple[str, Any, bool]]:
        """Each argument's name and value, and whether any of it came from an untrusted result."""
        paths = [each["path"] + "." for each in self.approval.untrusted]
        return [
            (name, value, any(path.startswith((spell([name]) + ".", spell([name]) + "[")) for path in paths))
            for name, value in self.shown.arguments.items()
        ]

    @property
    def holds(self) -> list[tuple[str, Hold, str | None]]:
        """Each hold's label, its terms, and the condition that it met."""
        conditions = {rule.name: rule.when for rule in self.glance.catalog.config.rules}
        return [(hold_label(h.name), h, conditions.get(h.name)) for h in quorum.holds_of(self.approval)]

    @property
    def votes(self) -> list[dict[str, Any]]:
        """Those that say more than a filled seat does."""
        votes = [vote for vote in self.approval.votes.all() if vote.comment or not vote.approve]
        redactor = self.glance.redactor or Redactor()
        return [
            {"name": v.user.name, "approve": v.approve, "comment": redactor.text(v.comment or "")}
            for v in votes
        ]

    @property
    def link(self) -> str:
        """The preview's link, if it is one that a browser can safely follow."""
        link: str = (self.shown.preview or {}).get("link") or ""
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
        return min((h.grantable or 0 for h in access.grantable_holds(self.user, self.approval)), default=None)

    @cached_property
    def freeze(self) -> Freeze | None:
        return standing.freeze_on(self.call) if self.is_open else None

    @cached_property
    def budgets(self) -> list[meters.Reading]:
        return meters.impact_of(self.call, self.glance.tool.budgets if self.glance.tool else [])

    @cached_property
    def task(self) -> str:
        return Redactor().text(self.call.run.task or "")

    @cached_property
    def earlier_calls(self) -> list[Glance]:
        return _nearby(self.call, run_id=self.call.run_id, id__lt=self.call.id)

    @cached_property
    def same_resource(self) -> list[Glance]:
        return on_same_resource(self.call)


def on_same_resource(call: Call) -> list[Glance]:
    """Writes have first claim on the list, so that a few reads cannot bury an earlier refund."""
    if not call.resource_key:
        return []
    others = Call.objects.filter(resource_key=call.resource_key).exclude(id=call.id).order_by("-id")
    writes_first = sorted(others.values_list("id", "effect")[:REACH], key=lambda each: each[1] != "write")
    return _nearby(call, id__in=[call_id for call_id, _ in writes_first[:NEARBY]])


def _nearby(call: Call, **which: object) -> list[Glance]:
    # A run and a resource's key each belong to one tenant.
    calls = Call.objects.filter(**which).exclude(id=call.id).defer("result", "diagnostics")
    return [Glance(each) for each in calls.order_by("-id")[:NEARBY]]


def _what_runs(shown: Shown) -> list[Any]:
    effect = of_preview(shown.preview)
    return [shown.arguments, shown.request, shown.resource_id, effect and effect.changes]


def _compared(shown: Shown, approval: Approval) -> dict[str, Any]:
    return {
        "arguments": shown.arguments,
        "resource": shown.resource if shown.resource is not None else (shown.preview or {}).get("before"),
        "version": shown.version,
        "summary": (shown.preview or {}).get("summary"),
        "tool_definition": approval.tool_version[:12],
    }
