"""What a catalog says of a call, asked in the pipeline's order, with nothing run, reserved or recorded."""

import json
from dataclasses import dataclass
from typing import Any

from dispatch import admission, policy
from dispatch.catalog import Catalog, Tool
from dispatch.endings import Ending
from dispatch.facts import variables_of
from dispatch.models import Call
from dispatch.policy import Decision, Hold
from dispatch.values.repair import repair
from dispatch.values.strict import canonical
from dispatch.work import Work


@dataclass(frozen=True)
class Verdict:
    outcome: str  # allow, hold, deny or invalid; or undecided, when it turns on a resource that is not known
    code: str = ""
    message: str = ""
    decision: Decision = Decision()  # noqa: RUF009 - it is frozen

    @property
    def matched(self) -> list[str]:
        """Shadow rules too, so that one can be tested before it is in force."""
        return [rule.name for rule in self.decision.rules if rule.result == "matched"]

    @property
    def holds(self) -> list[str]:
        return [hold.name for hold in self.decision.holds]

    @property
    def cause(self) -> str:
        """Which rules are behind it. It quotes no argument."""
        in_force = [rule for rule in self.decision.rules if not rule.shadow]
        deciding = [rule.name for rule in in_force if (rule.then, rule.result) == (self.outcome, "matched")]
        faults = [f"{rule.name} cannot be judged: {rule.error}" for rule in in_force if rule.error]
        if self.outcome == "hold":
            return ", ".join(f"{hold.name} ({_asks(hold)})" for hold in self.decision.holds)
        if self.code in ("", "forbidden", "unknown_tool"):
            return ", ".join(deciding or faults) or "no rule allows it"
        causes = {
            "not_found_or_forbidden": "the tool's authorize",
            "invalid_arguments": "the arguments do not fit the tool",
        }
        return causes.get(self.code, self.code)

    def has_effect_of(self, other: "Verdict") -> bool:
        return self.outcome == other.outcome and self._terms == other._terms

    @property
    def _terms(self) -> set[str]:
        """What reviewers must do. A hold's name and wording make no difference to that."""
        return {_asks(hold) for hold in self.decision.holds}

    def to_json(self) -> dict[str, Any]:
        return {"outcome": self.outcome, "cause": self.cause, "rules": self.matched, "holds": self.holds}


def judge(catalog: Catalog, tool: Tool, call: Call, *, knows_resource: bool = True) -> Verdict:
    """`call` gives the arguments, principal, facts and inspection. It is left as it is."""
    if not policy.could_allow(tool, call.facts["agent"]):
        return _never_offered(tool, call)
    trial = Call(
        arguments=_repaired(call.arguments, tool),
        principal=call.principal,
        facts=call.facts,
        effect=tool.config.effect,
    )
    work = Work(trial, catalog, tool)
    if ending := admission.refusal(work):
        return _refused(ending, work.decision or Decision())

    trial.inspection = call.inspection if knows_resource and tool.kind.inspects else None
    inspected = bool(trial.inspection) or not tool.kind.inspects
    decision = policy.decide(tool, work.variables, inspected=inspected)
    if decision.denial:
        return _refused(decision.denial, decision)
    is_open = any(rule.result == "undecided" and not rule.shadow for rule in decision.rules)
    if is_open or (not inspected and policy.reads_resource(tool.config.authorize)):
        return Verdict("undecided", decision=decision)
    return Verdict(decision.outcome, decision=decision)


def with_shadows_in_force(catalog: Catalog) -> Catalog:
    rules = [rule.model_copy(update={"shadow": False}) for rule in catalog.config.rules]
    config = catalog.config.model_copy(update={"rules": rules})
    return Catalog(catalog.bundle.model_copy(update={"config": config}))


def _never_offered(tool: Tool, call: Call) -> Verdict:
    """To the agent it is an unknown tool. To whoever writes the rules, it is a denial by them."""
    decision = policy.decide(tool, variables_of(call, tool), inspected=bool(call.inspection))
    return Verdict("deny", "unknown_tool", "This agent is never offered this tool.", decision)


def _repaired(arguments: str, tool: Tool) -> str:
    if not tool.config.repair:
        return arguments
    repaired, repairs = repair(json.loads(arguments), tool.input)
    return canonical(repaired) if repairs else arguments


def _refused(ending: Ending, decision: Decision) -> Verdict:
    return Verdict(
        "deny" if ending.error_class == "policy" else "invalid", ending.code, ending.message, decision
    )


def _asks(hold: Hold) -> str:
    if hold.approvers == "principal":
        who = "the principal"
    elif hold.approvers.group:
        who = f"{hold.approvers.count} of {hold.approvers.group}"
    else:
        who = f"{hold.approvers.count} reviewer{'s' * (hold.approvers.count > 1)}"
    return " with ".join(filter(None, [who, " and ".join(sorted(hold.require))]))
