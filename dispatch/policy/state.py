"""All that the judge needs beyond the call itself, as it stood in one transaction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from dispatch.policy.digest import Subject
from dispatch.policy.effect import Effect
from dispatch.policy.endings import Ending
from dispatch.policy.holds import Hold
from dispatch.policy.quorum import Vote, Voter


@dataclass(frozen=True, kw_only=True)
class Standing:
    """What can withdraw a call's right to run after it was proposed."""

    key_is_valid: bool = True
    may_act_for_principal: bool = True
    run_is_cancelled: bool = False
    has_expired: bool = False
    is_past_deadline: bool = False
    is_frozen: bool = False
    # The limits that an agent set for its run: for each measure, the limit and what is used.
    run_limits: Mapping[str, tuple[int, int]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Round:
    """The latest showing of a call to reviewers."""

    subject: Subject
    state: str  # open, approved, editing, used or closed
    digest: str
    salts: Mapping[str, str]
    effect: Effect
    holds: Sequence[Hold]
    escalated_to: Mapping[str, str] = field(default_factory=dict)
    votes: Sequence[Vote] = ()


@dataclass(frozen=True, kw_only=True)
class State:
    standing: Standing = field(default_factory=Standing)
    toolset: str = ""  # that its run is held to
    # Why it cannot run under any policy: bad arguments, a loop, or an earlier call that failed.
    fault: Ending | None = None
    # Likewise, but told only to a caller whom policy allows: a business refusal, or a recent rejection.
    refusal: Ending | None = None
    # By budget: what other calls have used, and what this one has reserved already.
    used: Mapping[str, int] = field(default_factory=dict)
    reserved: Mapping[str, int] = field(default_factory=dict)
    # Those that it has met before, and one for each `unknown` write that it may repeat or build on.
    holds: Sequence[Hold] = ()
    grants: Sequence[tuple[str, Voter]] = ()  # a rule, and the reviewer whose grant covers this call
    round: Round | None = None
