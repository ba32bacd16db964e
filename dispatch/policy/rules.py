"""What a tool's rules say of a call: allow, hold or deny. Their order never matters."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from fnmatch import fnmatchcase
from typing import Any, Literal

from dispatch.policy import endings, wording
from dispatch.policy.cel.expressions import TOO_MANY_STEPS, ExpressionError, evaluate, reads_resource
from dispatch.policy.endings import Ending, Grounds
from dispatch.policy.facts import AgentFacts, Facts, Timestamp
from dispatch.policy.holds import HIGH_IMPACT, Hold
from dispatch.policy.terms import Budget, HoldTerms, Observation, Rule

Match = Literal["matched", "unmatched", "error", "undecided"]


@dataclass(frozen=True)
class Rules:
    """All that a catalog says about calls to one tool."""

    rules: Sequence[Rule] = ()
    budgets: Sequence[Budget] = ()
    authorize: str | None = None
    inspects: bool = False
    toolsets: frozenset[str] = frozenset()  # those that have the tool
    observe: Observation | None = None

    def is_in(self, toolset: str) -> bool:
        return not toolset or toolset in self.toolsets

    def for_agent(self, agent: AgentFacts) -> list[Rule]:
        return [
            rule
            for rule in self.rules
            if matches(agent["name"], rule.agents)
            and (rule.roles is None or not set(rule.roles).isdisjoint(agent["roles"]))
        ]

    def observes(self, agent: AgentFacts, now: Timestamp) -> bool:
        terms = self.observe
        return bool(
            terms and matches(agent["name"], terms.agents) and datetime.fromisoformat(now) < terms.until
        )

    def could_allow(self, agent: AgentFacts, now: Timestamp) -> bool:
        """Whether any call by this agent could be allowed."""
        rules = [rule for rule in self.for_agent(agent) if not rule.shadow]
        always_denied = any(rule.then == "deny" and rule.when is None for rule in rules)
        is_barred = always_denied and not self.observes(agent, now)
        return not is_barred and any(rule.then == "allow" for rule in rules)


@dataclass(frozen=True)
class RuleOutcome:
    name: str
    then: str
    result: Match
    shadow: bool = False
    error: str = ""


@dataclass(frozen=True)
class Decision:
    rules: list[RuleOutcome] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    denial: Ending | None = None
    is_final: bool = True  # false while it turns on a resource that has not been inspected
    observed: "Decision | None" = None  # what it would have been, had its agent not been under `observe`

    @property
    def outcome(self) -> str:
        return "deny" if self.denial else "hold" if self.holds else "allow"

    @property
    def observed_outcome(self) -> str:
        return self.observed.outcome if self.observed else ""

    @property
    def stopped_by(self) -> list[str]:
        grounds = self.denial and self.denial.grounds
        return list(grounds.names) if grounds else [hold.name for hold in self.holds]

    def to_json(self) -> dict[str, Any]:
        rules = [asdict(rule) for rule in self.rules]
        told = {"outcome": self.outcome, "rules": rules, "holds": [hold.name for hold in self.holds]}
        would = self.observed
        return told | ({"observed": {"outcome": would.outcome, "rules": would.stopped_by}} if would else {})


def matches(name: str, patterns: Iterable[str] | None) -> bool:
    """No patterns at all match everything; an empty list matches nothing."""
    return patterns is None or any(fnmatchcase(name, pattern) for pattern in patterns)


def decide(rules: Rules, facts: Facts) -> Decision:
    """Until the inspection, whatever reads the resource is left undecided, so only a denial is final."""
    enforced = _decide(rules, facts, enforce=True)
    if not rules.observes(facts.agent, facts.now):
        return enforced
    decision = _decide(rules, facts, enforce=False)
    return decision if decision.denial else replace(decision, observed=enforced)


def _decide(rules: Rules, facts: Facts, *, enforce: bool) -> Decision:
    awaits_inspection = rules.inspects and facts.version is None
    tested = [(rule, *_test(rule.when, facts, awaits_inspection)) for rule in rules.for_agent(facts.agent)]
    outcomes = [
        RuleOutcome(rule.name, rule.then, result, rule.shadow, error) for rule, result, error in tested
    ]

    def denied(message: str, grounds: Grounds) -> Decision:
        return Decision(outcomes, denial=endings.denied("forbidden", message, grounds))

    authorized, fault = _test(rules.authorize, facts, awaits_inspection)
    if authorized not in ("matched", "undecided"):
        grounds = Grounds("authorize", error=fault)
        return Decision(outcomes, denial=replace(wording.NOT_FOUND_OR_FORBIDDEN, grounds=grounds))

    in_force = [(rule, result) for rule, result, _ in tested if not rule.shadow]
    matched = [rule for rule, result in in_force if enforce and result == "matched"]
    if denials := [rule for rule in matched if rule.then == "deny"]:
        message = next((rule.message for rule in denials if rule.message), wording.RULE_DENIES)
        return denied(message, Grounds("rule", tuple(rule.name for rule in denials)))
    erred = Grounds("rule_error", tuple(rule.name for rule, result in in_force if result == "error"))
    if any(outcome.error == TOO_MANY_STEPS and not outcome.shadow for outcome in outcomes):
        return denied(wording.RULE_TOO_COSTLY, erred)
    if erred.names:
        return denied(wording.RULE_FAILED, erred)
    allowing = {rule.name: result for rule, result in in_force if rule.then == "allow"}
    if all(result == "unmatched" for result in allowing.values()):
        return denied(wording.NO_RULE, Grounds("no_rule", tuple(allowing)))

    holds = [Hold.of("rule", rule.name, rule.message, rule) for rule in matched if rule.then == "hold"]
    if unasked := tuple(hold.name for hold in holds if has_nobody_to_ask(hold, facts)):
        return denied(wording.NOBODY_TO_ASK, Grounds("nobody_to_ask", unasked))
    is_final = "undecided" not in (authorized, *(result for _, result in in_force))
    holds += [HIGH_IMPACT] * (enforce and facts.tool["high_impact"])
    return Decision(outcomes, holds, is_final=is_final)


def has_nobody_to_ask(terms: HoldTerms, facts: Facts) -> bool:
    return terms.approvers == "principal" and facts.principal is None


def _test(source: str | None, facts: Facts, awaits_inspection: bool) -> tuple[Match, str]:
    if source is None:
        return "matched", ""
    if awaits_inspection and reads_resource(source):
        return "undecided", ""
    try:
        return "matched" if evaluate(source, facts, bool) else "unmatched", ""
    except ExpressionError as error:
        return "error", str(error)
