"""Whether the votes on an approval satisfy its holds, judged by each voter's standing now.

Each group has as many seats as any one hold asks of it, the principal has one, and nobody fills two.
A hold that names no group only asks for a number of reviewers, so those in a group's seat count for it.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from dispatch.policy.holds import Hold
from dispatch.policy.terms import Approvers


class Voter(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def groups(self) -> Sequence[str]: ...

    def has_role(self, *roles: str) -> bool: ...

    def is_principal(self, principal_id: str) -> bool: ...


class Vote(Protocol):
    @property
    def user(self) -> Voter: ...

    @property
    def approve(self) -> bool: ...

    @property
    def met(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Seat:
    group: str | None = None  # None: any reviewer
    for_principal: bool = False
    stand_in: str | None = None  # the group that it was escalated to

    @property
    def label(self) -> str:
        who = "the person it is for" if self.for_principal else self.group or "any reviewer"
        return f"{who} or {self.stand_in}" if self.stand_in else who

    def admits(self, user: Voter, principal_id: str) -> bool:
        if not user.has_role("reviewer"):
            return False
        if user.is_principal(principal_id):
            return self.for_principal
        if self.stand_in in user.groups:
            return True
        return not self.for_principal and (self.group is None or self.group in user.groups)


@dataclass(frozen=True)
class Tally:
    seats: list[tuple[Seat, Voter | None]]

    @property
    def approvers(self) -> list[Voter]:
        return [user for _, user in self.seats if user]

    @property
    def needed(self) -> int:
        return len(self.seats)

    @property
    def is_met(self) -> bool:
        return 0 < len(self.approvers) == self.needed


def requirements(holds: Sequence[Hold]) -> set[str]:
    return {requirement for hold in holds for requirement in hold.require}


def seats_for(holds: Sequence[Hold], escalated_to: Mapping[str, str]) -> list[Seat]:
    def stand_in(askers: Iterable[Hold]) -> str | None:
        groups = {escalated_to.get(hold.name) for hold in askers}
        return groups.pop() if len(groups) == 1 else None

    asks = [(hold, hold.approvers) for hold in holds if isinstance(hold.approvers, Approvers)]
    seats = []
    for group in sorted({ask.group for _, ask in asks if ask.group}):
        counts = [(hold, ask.count) for hold, ask in asks if ask.group == group]
        for place in range(max(count for _, count in counts)):
            seats.append(Seat(group, stand_in=stand_in(hold for hold, count in counts if count > place)))
    anyone = max((ask.count for _, ask in asks if not ask.group), default=0)
    seats += [Seat()] * (anyone - len(seats))
    if confirmations := [hold for hold in holds if hold.approvers == "principal"]:
        seats.append(Seat(for_principal=True, stand_in=stand_in(confirmations)))
    return seats


def counts(vote: Vote, holds: Sequence[Hold]) -> bool:
    return vote.approve and requirements(holds) <= set(vote.met)


def tally(
    holds: Sequence[Hold], escalated_to: Mapping[str, str], votes: Iterable[Vote], principal_id: str
) -> Tally:
    """Seat as many approvers as can be seated, moving one who fits several to make room for another."""
    seats = seats_for(holds, escalated_to)
    seated: dict[int, Voter] = {}

    def seat(user: Voter, tried: set[int]) -> bool:
        for place, candidate in enumerate(seats):
            if place not in tried and candidate.admits(user, principal_id):
                tried.add(place)
                if place not in seated or seat(seated[place], tried):
                    seated[place] = user
                    return True
        return False

    for vote in votes:
        if counts(vote, holds):
            seat(vote.user, set())
    return Tally([(candidate, seated.get(place)) for place, candidate in enumerate(seats)])


def can_satisfy_alone(user: Voter, hold: Hold, principal_id: str) -> bool:
    seats = seats_for([hold], {})
    return len(seats) == 1 and seats[0].admits(user, principal_id)
