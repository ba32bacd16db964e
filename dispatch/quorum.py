"""Whether the votes on an approval satisfy its holds, judged by each voter's standing now.

Each group has as many seats as any one hold asks of it, the principal has one, and nobody fills two.
A hold that names no group only asks for a number of reviewers, so those in a group's seat count for it.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from accounts.models import Role, User
from dispatch.config.policy import Approvers
from dispatch.models import Approval, Vote
from dispatch.policy import Hold


@dataclass(frozen=True)
class Seat:
    group: str | None = None  # None: any reviewer
    for_principal: bool = False
    stand_in: str | None = None  # the group that it was escalated to

    @property
    def label(self) -> str:
        who = "the person it is for" if self.for_principal else self.group or "any reviewer"
        return f"{who} or {self.stand_in}" if self.stand_in else who

    def admits(self, user: User, principal_id: str) -> bool:
        if not user.has_role(Role.REVIEWER):
            return False
        if user.is_principal(principal_id):
            return self.for_principal
        if self.stand_in in user.groups:
            return True
        return not self.for_principal and (self.group is None or self.group in user.groups)


@dataclass(frozen=True)
class Tally:
    seats: list[tuple[Seat, User | None]]

    @property
    def approvers(self) -> list[User]:
        return [user for _, user in self.seats if user]

    @property
    def needed(self) -> int:
        return len(self.seats)

    @property
    def is_met(self) -> bool:
        return 0 < len(self.approvers) == self.needed


def holds_of(approval: Approval) -> list[Hold]:
    return [Hold.model_validate(hold) for hold in approval.holds]


def requirements(approval: Approval) -> set[str]:
    return {requirement for hold in holds_of(approval) for requirement in hold.require}


def seats_of(approval: Approval) -> list[Seat]:
    return seats_for(holds_of(approval), approval.escalated_to)


def seats_for(holds: list[Hold], escalated_to: dict[str, str]) -> list[Seat]:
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


def counts(vote: Vote, approval: Approval) -> bool:
    return vote.approve and requirements(approval) <= set(vote.met)


def tally(approval: Approval, principal_id: str) -> Tally:
    """Seat as many approvers as can be seated, moving one who fits several to make room for another."""
    seats = seats_of(approval)
    seated: dict[int, User] = {}

    def seat(user: User, tried: set[int]) -> bool:
        for place, candidate in enumerate(seats):
            if place not in tried and candidate.admits(user, principal_id):
                tried.add(place)
                if place not in seated or seat(seated[place], tried):
                    seated[place] = user
                    return True
        return False

    for vote in approval.votes.all():
        if counts(vote, approval):
            seat(vote.user, set())
    return Tally([(candidate, seated.get(place)) for place, candidate in enumerate(seats)])


def can_satisfy_alone(user: User, hold: Hold, principal_id: str) -> bool:
    seats = seats_for([hold], {})
    return len(seats) == 1 and seats[0].admits(user, principal_id)
