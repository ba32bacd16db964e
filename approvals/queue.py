"""The list of calls that wait for votes, and of those lately decided. A plan has one place in each."""

import math
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from django.db.models import Count, F, Q, QuerySet
from django.http import QueryDict
from django.utils.http import urlencode

from accounts.models import User
from accounts.secrets import Secrets
from approvals import access
from approvals.overlaps import Overlap, overlaps_of
from approvals.plans.access import is_plan_id
from approvals.plans.listing import PlanRow, plan_rows
from approvals.recipients import with_strange_addresses
from approvals.requests import text_in
from approvals.summary import CallSummary
from dispatch.models import Approval
from dispatch.policy import quorum
from dispatch.policy.holds import Hold

PAGE = 50
# Seats and redacted text are judged on whole rows, so one page reads at most this many.
MOST_READ = 500
NAMES_AT_ONCE = 2000
MOST_DECIDED = 1000
NAMES = ("call__tool", "call__agent__name", "call__run__name", "call__run__principal_id")
Round = tuple[str, str, int]  # its order, its entry's key and its id


def mentioning(rows: QuerySet[Any], text: str, *fields: str, most: int) -> QuerySet[Any]:
    """The newest rows with the text in any of these fields. They are encrypted, so SQL cannot tell."""
    if not text:
        return rows
    names = rows.prefetch_related(None).order_by("-pk").values_list("pk", *fields)
    wanted, found, batch = text.casefold(), [], list(names[:most])
    while batch:
        found += [pk for pk, *values in batch if any(wanted in value.casefold() for value in values)]
        batch = list(names.filter(pk__lt=batch[-1][0])[:NAMES_AT_ONCE]) if len(found) < most else []
    return rows.filter(pk__in=found[:most])


def pending_count(tenant: str) -> int:
    waiting = Approval.objects.filter(tenant_id=tenant, state=Approval.State.OPEN)
    counts = waiting.aggregate(calls=Count("id", filter=Q(plan=None)), plans=Count("plan", distinct=True))
    return sum(counts.values())


@dataclass(frozen=True)
class Filter:
    text: str = ""
    rule: str = ""
    mine: bool = False
    by_time_left: bool = False

    @classmethod
    def read(cls, query: QueryDict) -> "Filter":
        mine, by_time_left = bool(query.get("mine")), query.get("sort") == "left"
        return cls(text_in(query, "q"), text_in(query, "rule"), mine, by_time_left)

    def query(self, **more: object) -> str:
        """For the end of an address."""
        own = {
            "q": self.text,
            "rule": self.rule,
            "mine": self.mine and "on",
            "sort": self.by_time_left and "left",
        }
        given = {name: str(value) for name, value in (own | more).items() if value}
        return f"?{urlencode(given)}" if given else ""

    @property
    def narrows(self) -> bool:
        return bool(self.text or self.rule or self.mine)

    def is_in(self, *texts: object) -> bool:
        """Whether each word is in one of them."""
        whole = " ".join(map(str, texts)).casefold()
        return all(word.strip('":,') in whole for word in self.text.casefold().split())

    def admits(self, row: "Row") -> bool:
        is_mine = not self.mine or access.is_for(row.user, row.approval)
        return is_mine and (not self.text or self.is_in(*row.words))


@dataclass
class Row:
    user: User
    approval: Approval
    listed: bool = True  # False: it has left the list, and is drawn only because it is still on a screen
    secrets: Secrets | None = None
    overlap: Overlap | None = None

    @property
    def key(self) -> str:
        return self.approval.call_id

    @cached_property
    def glance(self) -> CallSummary:
        return CallSummary(self.approval.call, self.secrets)

    @cached_property
    def tally(self) -> quorum.Tally:
        return self.approval.tally()

    @cached_property
    def has_seat(self) -> bool:
        return self.approval.state == Approval.State.OPEN and not access.why_no_seat(self.user, self.approval)

    @property
    def has_approved(self) -> bool:
        return access.has_approved(self.user, self.approval)

    @property
    def has_strange_address(self) -> bool:
        return bool(with_strange_addresses(self.approval.call))

    @property
    def words(self) -> list[str]:
        """What it shows, and so what a search may find: never a redacted value."""
        call, glance = self.approval.call, self.glance
        names = [call.id, call.tool, call.agent.name, call.run.name, call.run.principal_id]
        return [*names, glance.summary, glance.target, glance.arguments, *glance.holds]


class Entry(NamedTuple):
    order: str  # by its call, so one that comes back keeps its place
    key: str  # the id of a call or a plan
    rounds: list[int]


@dataclass(frozen=True)
class Place:
    """Where a call stands among those that a filter lets through."""

    number: int | None
    total: int
    previous: str | None
    next: str | None  # after the last comes the first
    next_to_decide: str | None


def page(user: User, wanted: Filter, after: str = "") -> tuple[list[Row | PlanRow], str | None]:
    """With where to carry on from, if there may be more."""
    # A search looks at all of a plan's rounds, wherever they stand.
    entries = _grouped(_waiting(user, wanted), after, most=math.inf if wanted.text else MOST_READ + 1)
    found = list(islice(_admitted(user, wanted, entries), PAGE))
    read = entries.index(found[-1][0]) + 1 if len(found) == PAGE else MOST_READ
    rows = [row for _, row in found]
    alone = [row for row in rows if isinstance(row, Row)]
    overlaps = overlaps_of([row.approval.call for row in alone])
    for row in alone:
        row.overlap = overlaps.get(row.key)
    return rows, entries[read - 1].order if read < len(entries) else None


def departed(user: User, keys: set[str]) -> list[Row | PlanRow]:
    latest = access.approvals_of(user).filter(call_id__in=keys, round=F("call__round"))
    plans = plan_rows(user, set(filter(is_plan_id, keys)), listed=False)
    return [*(Row(user, approval, listed=False) for approval in latest), *plans.values()]


def decided(user: User, wanted: Filter) -> list[Row | PlanRow]:
    """The latest first, of the calls that were held most lately."""
    rounds = Approval.objects.filter(tenant_id=user.tenant_id).order_by("-id")
    read = rounds.values_list("id", "call_id", "plan_id", "decided_at", "round", "call__round")
    recent = list(read[:MOST_DECIDED])
    if any(plan for _, _, plan, *_ in recent):  # which may have taken all the room
        recent += read.filter(id__lt=recent[-1][0], plan=None)[:MOST_DECIDED]
    ended = (
        (at.isoformat(), plan or call, id) for id, call, plan, at, own, last in recent if at and own == last
    )
    admitted = _admitted(user, Filter(wanted.text), _grouped(sorted(ended, reverse=True)))
    return [row for _, row in islice(admitted, PAGE)]


def place_of(user: User, approval: Approval, wanted: Filter) -> Place:
    """A round in a plan has its plan's place, and leads back to it while that has rows to decide."""
    entries = _grouped(_waiting(user, wanted))
    if wanted.text or wanted.mine:
        entries = [entry for entry, _ in _admitted(user, wanted, entries)]
    key = approval.plan_id or approval.call_id
    order = _order(approval.call_id, approval.expires_at if wanted.by_time_left else None)
    others = [each for each in entries if each.key != key]
    at = bisect_left(others, order, key=lambda each: each.order)
    onward = others[at:] + others[:at]
    own_plan = [each for each in entries if each.key == approval.plan_id]
    to_decide = next(_admitted(user, Filter(mine=True), own_plan + onward, at_once=5), None)
    return Place(
        number=at + 1 if len(others) < len(entries) else None,
        total=len(entries),
        previous=others[at - 1].key if at else None,
        next=onward[0].key if onward else None,
        next_to_decide=to_decide[0].key if to_decide else None,
    )


def _order(call_id: str, expires_at: datetime | None = None) -> str:
    return f"{expires_at.timestamp():017.6f}{call_id}" if expires_at else call_id


def _waiting(user: User, wanted: Filter) -> Iterator[Round]:
    """In order, all that the filter may admit, as far as can be told without building each row."""
    waiting = Approval.objects.filter(tenant_id=user.tenant_id, state=Approval.State.OPEN)
    due = ["expires_at"] * wanted.by_time_left
    fields = ["holds"] * bool(wanted.rule or wanted.text)
    fields += [*NAMES, "call__inspection", "call__arguments", "plan__title"] * bool(wanted.text)
    plain = Filter(
        " ".join(re.findall(r"(?<![\w.,$-])[^\W\d][\w-]{3,}", wanted.text))
    )  # amounts are stored otherwise
    rounds = waiting.order_by(*due, "call_id").values_list("id", "call_id", "plan_id", *fields, *due)
    for id, call_id, plan_id, *more in rounds.iterator(MOST_READ):
        order = _order(call_id, more.pop() if due else None)
        if wanted.rule and all(hold["name"] != wanted.rule for hold in more[0]):
            continue
        if not plain.text or plain.is_in(
            call_id, plan_id, *more, *(Hold.model_validate(hold).label for hold in more[0])
        ):
            yield order, plan_id or call_id, id


def _grouped(rounds: Iterable[Round], after: str = "", most: float = math.inf) -> list[Entry]:
    """A plan stands where the first of its rounds would. Rounds are read until there are `most` entries."""
    entries: dict[str, Entry] = {}
    earlier = set()
    for order, key, id in rounds:
        if order <= after or key in earlier:
            earlier.add(key)
            continue
        entries.setdefault(key, Entry(order, key, [])).rounds.append(id)
        if len(entries) >= most:
            break
    return list(entries.values())


def _admitted(
    user: User, wanted: Filter, entries: list[Entry], at_once: int = PAGE
) -> Iterator[tuple[Entry, Row | PlanRow]]:
    secrets, start = Secrets(user.tenant_id), 0
    while batch := entries[start : min(start + at_once, MOST_READ)]:
        plans = plan_rows(user, {each.key for each in batch if is_plan_id(each.key)})
        calls = _rows(user, [each.rounds[0] for each in batch if each.key not in plans], secrets)
        for entry in batch:
            if (row := calls.get(entry.key)) and wanted.admits(row):
                yield entry, row
            elif (plan := plans.get(entry.key)) and _admits_plan(wanted, plan, entry.rounds, secrets):
                yield entry, plan
        start, at_once = start + at_once, PAGE


def _admits_plan(wanted: Filter, row: PlanRow, rounds: list[int], secrets: Secrets) -> bool:
    """A search finds it by its own words, or with those of any one of its calls."""
    if wanted.mine and not row.is_mine:
        return False
    own = wanted.text and [row.key, row.plan.title, row.headline]
    if wanted.is_in(*own):
        return True
    batches = (_rows(row.user, rounds[at : at + PAGE], secrets) for at in range(0, len(rounds), PAGE))
    return any(wanted.is_in(*own, *each.words) for batch in batches for each in batch.values())


def _rows(user: User, rounds: list[int], secrets: Secrets) -> dict[str, Row]:
    loaded = access.approvals_of(user).defer("shown", "call__result").in_bulk(rounds)
    return {each.call_id: Row(user, each, secrets=secrets) for each in loaded.values()}
