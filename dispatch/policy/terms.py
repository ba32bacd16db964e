"""What a rule and a budget can say, and whom `observe` covers."""

from typing import Literal

from pydantic import Field

from dispatch.values.units import Currency, Moment, Name, Seconds, Section

Measure = Literal["calls", "turns", "tokens", "cost", "seconds", "result_bytes"]
Requirement = Literal["comment", "confirmation", "recent_sign_in"]


class Approvers(Section):
    group: Name | None = None
    """Without it, any reviewer."""
    count: int = Field(1, ge=1, le=20)
    """How many must approve."""


class Escalation(Section):
    after: Seconds
    """It needs a unit."""
    group: Name
    """This group may then approve too."""


class HoldTerms(Section):
    """What a hold asks of reviewers."""

    approvers: Approvers | Literal["principal"] = Approvers()
    """With `then: hold`: who approves. By default, any one reviewer. `principal` is the end user."""
    expires: Seconds = 24 * 3600
    """With `then: hold`: how long the call waits."""
    require: list[Requirement] = []
    """With `then: hold`: what a vote needs."""
    remind: Seconds | None = None
    """With `then: hold`: how often to remind reviewers."""
    escalate: Escalation | None = None
    """With `then: hold`: who else may approve, and from when."""
    grantable: Seconds | None = None
    """With `then: hold`: how long a reviewer may let the tool pass this hold in one run. Never for a
    high-impact tool, a budget, or a `count` above 1."""


class Rule(HoldTerms):
    name: str
    """Unique, with no colon."""
    tools: list[Name] | None = None
    """Names or globs. Of `tools`, `agents`, `roles` and `when`, all that are given must match."""
    agents: list[Name] | None = None
    """Names or globs."""
    roles: list[Name] | None = None
    """The agent needs one of these."""
    when: str | None = None
    """An expression."""
    then: Literal["allow", "deny", "hold"]
    """A call needs an `allow` and no `deny`. A `hold` makes it wait for a person."""
    message: str = ""
    """The reason given for a denial or a hold."""
    shadow: bool = False
    """Record what the rule would have done, and change nothing."""


class Budget(HoldTerms):
    name: str
    """Unique, with no colon. Usage follows the name from one catalog to the next."""
    per: Literal["run", "principal", "agent", "tenant"]
    """Whose usage is added up."""
    measure: Measure | None = None
    """What is counted."""
    amount: str | None = None
    """In place of `measure`, an expression that gives a whole number, such as `args.cents`."""
    currency: Currency | None = None
    """Shows an `amount` as money, such as `USD`. The amount and the limit are in minor units."""
    limit: float = Field(ge=0, le=2**53)
    """The most that may be used."""
    window: Seconds | None = None
    """A rolling duration, with a unit. Without one, usage is never given back."""
    tools: list[Name] | None = None
    """The tools that it applies to."""
    when: str | None = None
    """An expression for the calls that it applies to."""
    then: Literal["deny", "hold"] = "deny"
    """What happens beyond the limit."""


class Observation(Section):
    """For these agents and until then, hold rules, deny rules and `high_impact` are only recorded."""

    agents: list[Name] = Field(min_length=1)
    """Names or globs. An agent that is added later is observed too if it matches."""
    until: Moment
    """When enforcement begins. `2027-02-01` is the start of that day in UTC. `apply` warns if it has passed,
    or is over 90 days away."""
