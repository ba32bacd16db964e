"""The list of calls that wait for votes. A page costs the same however long the queue is."""

from dataclasses import dataclass
from functools import cached_property

from django.db.models import F, Q
from django.http import QueryDict

from accounts.models import User
from approvals import access
from approvals.glance import Glance
from approvals.requests import text_in
from dispatch import quorum
from dispatch.models import Approval

PAGE = 50
# Seats and holds are judged here and not in SQL, so one page reads at most this many pages' worth.
MOST_BATCHES = 10


def mentions(text: str, *fields: str) -> Q:
    return Q(*[(f"{field}__icontains", text) for field in fields if text], _connector=Q.OR)


def pending_count(tenant: str) -> int:
    return Approval.objects.filter(tenant_id=tenant, state=Approval.State.OPEN).count()


@dataclass(frozen=True)
class Filter:
    text: str = ""
    rule: str = ""
    mine: bool = False

    @classmethod
    def read(cls, query: QueryDict) -> "Filter":
        return cls(text_in(query, "q"), text_in(query, "rule"), bool(query.get("mine")))

    @property
    def narrows(self) -> bool:
        return self != Filter()

    def admits(self, user: User, approval: Approval) -> bool:
        if self.rule and all(hold["name"] != self.rule for hold in approval.holds):
            return False
        return not self.mine or access.is_for(user, approval)


@dataclass(frozen=True)
class Row:
    user: User
    approval: Approval
    listed: bool = True  # False: it has left the list, and is drawn only because it is still on a screen

    @cached_property
    def glance(self) -> Glance:
        return Glance(self.approval.call)

    @cached_property
    def tally(self) -> quorum.Tally:
        return quorum.tally(self.approval, self.approval.call.run.principal_id)

    @cached_property
    def has_seat(self) -> bool:
        return self.approval.state == Approval.State.OPEN and not access.why_no_seat(self.user, self.approval)

    @property
    def has_approved(self) -> bool:
        return access.has_approved(self.user, self.approval)


def page(user: User, wanted: Filter, after: int = 0) -> tuple[list[Row], int | None]:
    """Oldest first, with where to carry on from if there may be more."""
    fields = ("call__tool", "call__agent__name", "call__run__name", "call__run__principal_id")
    approvals = (
        access.open_approvals(user).filter(mentions(wanted.text, *fields)).defer("shown", "call__result")
    )
    rows: list[Row] = []
    for _ in range(MOST_BATCHES):
        batch = list(approvals.filter(id__gt=after)[: PAGE + 1])
        for approval in batch:
            if len(rows) == PAGE:
                return rows, after
            after = approval.id
            if wanted.admits(user, approval):
                rows.append(Row(user, approval))
        if len(batch) <= PAGE:
            return rows, None
    return rows, after


def departed(user: User, call_ids: set[str]) -> list[Row]:
    latest = access.approvals_of(user).filter(call_id__in=call_ids, round=F("call__round"))
    return [Row(user, approval, listed=False) for approval in latest]


def neighbours(user: User, approval: Approval) -> tuple[str | None, str | None]:
    """The calls before and after this one in the queue. After the last comes the first."""
    others = access.open_approvals(user).exclude(id=approval.id).values_list("call_id", flat=True)
    others = others.prefetch_related(None)
    return others.filter(id__lt=approval.id).last(), others.filter(
        id__gt=approval.id
    ).first() or others.first()
