"""Policy: a pure function from a call's facts to allow, hold or deny. The order of rules never matters."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from dispatch import endings
from dispatch.catalog import Tool, matches
from dispatch.config.policy import HoldTerms, Rule
from dispatch.endings import Ending
from dispatch.expressions import ExpressionError, expression

Variables = dict[str, Any]
Result = Literal["matched", "unmatched", "error", "undecided"]


class Hold(HoldTerms):
    """One reason that a call waits for people. Only a rule's name is free of colons."""

    name: str
    message: str = ""

    @classmethod
    def on_terms(cls, terms: HoldTerms, name: str, message: str) -> "Hold":
        return cls(name=name, message=message, **{key: getattr(terms, key) for key in HoldTerms.model_fields})


HIGH_IMPACT = Hold(name="tool:high_impact", message="Every call to this tool needs approval.")


@dataclass(frozen=True)
class RuleOutcome:
    name: str
    then: str
    result: Result
    shadow: bool = False
    error: str = ""


@dataclass(frozen=True)
class Decision:
    rules: list[RuleOutcome] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    denial: Ending | None = None

    @property
    def outcome(self) -> str:
        return "deny" if self.denial else "hold" if self.holds else "allow"

    def to_json(self) -> dict[str, Any]:
        rules = [asdict(rule) for rule in self.rules]
        return {"outcome": self.outcome, "rules": rules, "holds": [hold.name for hold in self.holds]}


def decide(tool: Tool, variables: Variables, *, inspected: bool = True) -> Decision:
    """With `inspected` false, whatever reads the resource is left undecided, so only a denial is final."""
    judged = [(rule, _judge(rule, variables, inspected)) for rule in _rules_for(tool, variables["agent"])]
    outcomes = [outcome for _, outcome in judged]
    if not _owns(tool, variables, inspected):
        return Decision(outcomes, denial=endings.NOT_FOUND_OR_FORBIDDEN)

    in_force = [(rule, outcome.result) for rule, outcome in judged if not rule.shadow]
    matched = [rule for rule, result in in_force if result == "matched"]
    if denials := [rule for rule in matched if rule.then == "deny"]:
        reason = next((rule.message for rule in denials if rule.message), "Policy does not allow this call.")
        return Decision(outcomes, denial=endings.denied("forbidden", reason))
    if any(result == "error" for _, result in in_force):
        return Decision(outcomes, denial=endings.denied("forbidden", "Policy could not judge this call."))
    if not any(rule.then == "allow" and result != "unmatched" for rule, result in in_force):
        return Decision(outcomes, denial=endings.denied("forbidden", "No rule allows this call."))

    holds = [Hold.on_terms(rule, rule.name, rule.message) for rule in matched if rule.then == "hold"]
    if any(has_nobody_to_ask(hold, variables) for hold in holds):
        reason = "This call needs the confirmation of the person it is for, and it is for nobody."
        return Decision(outcomes, denial=endings.denied("forbidden", reason))
    return Decision(outcomes, holds or ([HIGH_IMPACT] if tool.config.high_impact else []))


def could_allow(tool: Tool, agent: dict[str, Any]) -> bool:
    """Whether any call by this agent (its name and roles) to this tool could be allowed."""
    rules = [rule for rule in _rules_for(tool, agent) if not rule.shadow]
    always_denied = any(rule.then == "deny" and rule.when is None for rule in rules)
    return not always_denied and any(rule.then == "allow" for rule in rules)


def has_nobody_to_ask(terms: HoldTerms, variables: Variables) -> bool:
    return terms.approvers == "principal" and "principal" not in variables


def reads_resource(source: str | None) -> bool:
    return source is not None and not expression(source).names.isdisjoint({"resource", "version"})


def _rules_for(tool: Tool, agent: dict[str, Any]) -> list[Rule]:
    return [
        rule
        for rule in tool.rules
        if matches(agent["name"], rule.agents)
        and (rule.roles is None or not set(rule.roles).isdisjoint(agent["roles"]))
    ]


def _judge(rule: Rule, variables: Variables, inspected: bool) -> RuleOutcome:
    result, error = _test(rule.when, variables, inspected)
    return RuleOutcome(rule.name, rule.then, result, rule.shadow, error)


def _owns(tool: Tool, variables: Variables, inspected: bool) -> bool:
    result, _ = _test(tool.config.authorize, variables, inspected)
    return result in ("matched", "undecided")


def _test(source: str | None, variables: Variables, inspected: bool) -> tuple[Result, str]:
    if source is None:
        return "matched", ""
    if not inspected and reads_resource(source):
        return "undecided", ""
    try:
        return "matched" if expression(source).evaluate(variables, bool) else "unmatched", ""
    except ExpressionError as error:
        return "error", str(error)
