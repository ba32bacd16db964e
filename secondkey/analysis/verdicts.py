"""What the judge says of a call that is only supposed, in the terms of someone who writes the rules."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from dispatch.calls import admission, mending
from dispatch.calls.job import facts_of
from dispatch.catalog.in_force import Catalog, Tool
from dispatch.models import Call
from dispatch.policy import budgets, wording
from dispatch.policy.cel.expressions import ExpressionError
from dispatch.policy.effect import Effect
from dispatch.policy.facts import Facts
from dispatch.policy.holds import Hold
from dispatch.policy.judge import Deny, NeedsInspection, judge
from dispatch.policy.rules import Decision, decide
from dispatch.policy.state import State
from dispatch.policy.terms import Budget
from dispatch.values.strict import StrictError
from dispatch.vouching.ledger import Ledger, unvouched
from dispatch.vouching.marks import sensitive_values

NOTHING_STORED = State()
ALL_USED = 2**63
# Whether a budget has room for an amount. None if that is not known.
Room = Callable[[Budget, int], bool | None]
USAGE_UNKNOWN = "usage_unknown"


@dataclass(frozen=True)
class Verdict:
    outcome: str  # allow, hold, deny or invalid; or undecided, when it turns on what is not known
    code: str = ""
    message: str = ""
    decision: Decision = Decision()  # noqa: RUF009 - it is frozen
    exceeded: tuple[str, ...] = ()  # budgets, by the names that their holds have

    @property
    def matched(self) -> list[str]:
        """Shadow rules too, so that one can be tested before it is in force."""
        return [*(rule.name for rule in self.decision.rules if rule.result == "matched"), *self.exceeded]

    @property
    def holds(self) -> list[str]:
        return [hold.name for hold in self.decision.holds]

    @property
    def cause(self) -> str:
        """Which rules are behind it. It quotes no argument."""
        if self.outcome == "allow" and (would := self._unenforced):
            fate = "denied" if would.denial else "held"
            return f"only observed, and would be {fate} by {', '.join(would.stopped_by)}"
        in_force = [rule for rule in self.decision.rules if not rule.shadow]
        deciding = [rule.name for rule in in_force if (rule.then, rule.result) == (self.outcome, "matched")]
        faults = [f"{rule.name} cannot be judged: {rule.error}" for rule in in_force if rule.error]
        if self.outcome == "hold":
            return ", ".join(f"{hold.name} ({_asks(hold)})" for hold in self.decision.holds)
        if self.code == "budget_exhausted":
            return self.exceeded[-1]
        if self.outcome == "deny" and self.decision.outcome != "deny" and self.code == "forbidden":
            return self.message  # a budget could not count it
        if self.code in ("", "forbidden", "unknown_tool"):
            return ", ".join(deciding or faults) or "no rule allows it"
        causes = {
            "not_found_or_forbidden": "the tool's authorize",
            "toolset": "the tool is outside the run's toolset",
            "frozen": "a freeze",
            "invalid_arguments": "the arguments do not fit the tool",
        }
        return causes.get(self.code, self.code)

    def has_effect_of(self, other: "Verdict") -> bool:
        return self.label == other.label and self._terms == other._terms

    @property
    def label(self) -> str:
        """The outcome, or what `observe` let through, so that rules can be tuned meanwhile."""
        would = self.outcome == "allow" and self._unenforced
        return f"observed {would.outcome}" if would else self.outcome

    @property
    def _unenforced(self) -> Decision | None:
        would = self.decision.observed
        return would if would and would.outcome != "allow" else None

    @property
    def _terms(self) -> set[str]:
        """What reviewers must do. A hold's name and wording make no difference to that."""
        return {_asks(hold) for hold in self.decision.holds or (self._unenforced or self.decision).holds}

    def to_json(self) -> dict[str, Any]:
        return {"outcome": self.label, "cause": self.cause, "rules": self.matched, "holds": self.holds}


def verdict_on(
    tool: Tool, facts: Facts, room: Room, state: State = NOTHING_STORED, ledger: Ledger | None = None
) -> Verdict:
    """`facts` are as the model proposed them. With a `ledger`, what is unvouched is worked out from it."""
    if not tool.policy.could_allow(facts.agent, facts.now):
        # To the agent it is an unknown tool. To whoever writes the rules, it is a denial by them.
        return Verdict(
            "deny", "unknown_tool", "This agent is never offered this tool.", decide(tool.policy, facts)
        )
    try:
        mended = mending.mend(tool, facts.args)
    except StrictError as error:
        return Verdict("invalid", "invalid_json", str(error))
    facts, fault = replace(facts, args=mended.arguments), mended.fault
    if ledger:
        values = sensitive_values(tool, facts.args)
        facts = replace(
            facts, unvouched=unvouched(ledger, tool, values, facts.run["task"], facts.run["labels"])
        )
    answers = {budget.name: _answer(budget, facts, room) for budget in tool.budgets}
    state = replace(
        state,
        fault=fault,
        refusal=None if fault else admission.unusable(tool, facts),
        used={name: ALL_USED for name, has_room in answers.items() if has_room is False},
    )
    effect = Effect(arguments=facts.args, principal=facts.principal, tool_version=tool.version)
    verdict = judge(tool.policy, facts, effect, state)
    if isinstance(verdict, Deny):
        ending, exceeded = verdict.ending, (budgets.hold_of(verdict.budget).name,) if verdict.budget else ()
        outcome = "deny" if ending.error_class == "policy" or ending == wording.UNKNOWN_TOOL else "invalid"
        code = "toolset" if ending == wording.UNKNOWN_TOOL else ending.code
        return Verdict(outcome, code, ending.message, verdict.decision or Decision(), exceeded)
    if isinstance(verdict, NeedsInspection):
        return Verdict("undecided", decision=verdict.decision)
    if None in answers.values():
        return Verdict("undecided", USAGE_UNKNOWN, decision=verdict.decision)
    decision = replace(verdict.decision, holds=list(verdict.holds))
    over = tuple(hold.name for hold in verdict.holds if hold.kind == "budget")
    return Verdict(decision.outcome, decision=decision, exceeded=over)


def recorded_facts(call: Call, tool: Tool, *, with_resource: bool = True) -> Facts:
    facts = facts_of(call, tool, call.facts)
    if not (call.inspection and with_resource and tool.kind.inspects):
        return facts
    return replace(facts, resource=call.inspection["resource"], version=call.inspection["version"])


def _answer(budget: Budget, facts: Facts, room: Room) -> bool | None:
    try:
        amount = budgets.amount_of(budget, facts)
    except ExpressionError:
        return True  # the judge says what follows from that
    return amount is None or room(budget, amount)


def with_shadows_in_force(catalog: Catalog) -> Catalog:
    rules = [rule.model_copy(update={"shadow": False}) for rule in catalog.config.rules]
    return _changed(catalog, rules=rules)


def without_observing(catalog: Catalog) -> Catalog:
    return _changed(catalog, observe=None)


def _changed(catalog: Catalog, **sections: object) -> Catalog:
    config = catalog.config.model_copy(update=sections)
    return Catalog(catalog.bundle.model_copy(update={"config": config}))


def _asks(hold: Hold) -> str:
    if hold.approvers == "principal":
        who = "the principal"
    elif hold.approvers.group:
        who = f"{hold.approvers.count} of {hold.approvers.group}"
    else:
        who = f"{hold.approvers.count} reviewer{'s' * (hold.approvers.count > 1)}"
    return " with ".join(filter(None, [who, " and ".join(sorted(hold.require))]))
