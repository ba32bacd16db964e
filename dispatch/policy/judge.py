"""The one decision. The gate, `policy test`, replay and the try page ask it, and only it makes a Start."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from dispatch.policy import budgets, digest, quorum, wording
from dispatch.policy.cel.expressions import ExpressionError
from dispatch.policy.effect import Effect
from dispatch.policy.endings import Ending
from dispatch.policy.facts import Facts
from dispatch.policy.holds import Hold
from dispatch.policy.rules import Decision, Rules, decide, has_nobody_to_ask
from dispatch.policy.state import Round, Standing, State
from dispatch.policy.terms import Budget

# By budget, what the call must have reserved. None: the budget does not apply to it.
Charges = Mapping[str, int | None]
Cause = Literal["held", "edited", "changed", "reopened"]


@dataclass(frozen=True)
class Deny:
    ending: Ending
    decision: Decision | None = None  # if the rules had their last word
    budget: Budget | None = None  # if one had no room


@dataclass(frozen=True)
class NeedsInspection:
    """Nothing stops it so far. Ask again once its effect is known."""

    decision: Decision
    charges: Charges
    holds: Sequence[Hold]  # from budgets, which only a vote takes away


@dataclass(frozen=True)
class AskReviewers:
    decision: Decision
    charges: Charges
    holds: Sequence[Hold]
    effect: Effect
    cause: Cause  # `reopened` keeps the round and its votes; the others open a new one


@dataclass(frozen=True)
class Start:
    decision: Decision
    charges: Charges
    holds: Sequence[Hold]
    effect: Effect
    # Its authority, beyond the rules: the approval and those who gave it, or the grant for each waived hold.
    digest: str = ""
    approvers: Sequence[str] = ()
    grants: Mapping[str, str] = field(default_factory=dict)


Verdict = Deny | NeedsInspection | AskReviewers | Start


def judge(rules: Rules, facts: Facts, effect: Effect | None, state: State) -> Verdict:
    """`effect` is None until the call has been inspected and has its sandbox."""
    outside_toolset = None if rules.is_in(state.toolset) else wording.UNKNOWN_TOOL
    if ending := withdrawal(state.standing) or outside_toolset or state.fault:
        return Deny(ending)

    if is_held_by_rules(state.holds):  # observing frees no call that they have held already
        rules = replace(rules, observe=None)
    decision = decide(rules, facts)
    is_inspected = not rules.inspects or facts.version is not None
    recorded = replace(decision, observed=None) if decision.denial or is_inspected else None
    if ending := decision.denial or state.refusal:
        return Deny(ending, recorded)

    if not decision.is_final or (not is_inspected and any(map(budgets.needs_resource, rules.budgets))):
        effect = None
    charges: dict[str, int | None] = {}
    over_budget = []
    for budget in budgets_due(rules, effect):
        try:
            amount = charges[budget.name] = budgets.amount_of(budget, facts)
        except ExpressionError as error:
            return Deny(wording.uncounted(budget, str(error)), recorded)
        if amount is None or _fits(budget, amount, state):
            continue
        if budget.then == "deny" or has_nobody_to_ask(budget, facts):
            return Deny(wording.exhausted(budget, amount, state.used.get(budget.name, 0)), recorded, budget)
        over_budget.append(budgets.hold_of(budget))
    if effect is None:
        return NeedsInspection(decision, charges, over_budget)

    waived = _waived(decision.holds, facts, state)
    holds: list[Hold] = []
    for hold in [*state.holds, *(each for each in decision.holds if each.name not in waived), *over_budget]:
        if hold not in holds:
            holds.append(hold)
    if not holds:
        return Start(decision, charges, holds, effect, grants=waived)
    if state.round is None:
        return AskReviewers(decision, charges, holds, effect, "held")
    if cause := _why_show_again(state.round, effect, holds):
        return AskReviewers(decision, charges, holds, effect, cause)
    votes = quorum.tally(holds, state.round.escalated_to, state.round.votes, _principal_id(facts))
    if not votes.is_met:
        return AskReviewers(decision, charges, holds, effect, "reopened")
    approvers = [user.name for user in votes.approvers]
    return Start(decision, charges, holds, effect, state.round.digest, approvers)


def resume(effect: Effect, round: Round | None) -> Start | None:
    """For a call that has started and may be repeated. It must still be what was approved."""
    return Start(Decision(), {}, (), effect) if round is None or effect.is_same_as(round.effect) else None


def withdrawal(standing: Standing) -> Ending | None:
    if not standing.key_is_valid:
        return wording.KEY_NOT_VALID
    if not standing.may_act_for_principal:
        return wording.PRINCIPAL_WITHDRAWN
    if standing.run_is_cancelled:
        return wording.RUN_CANCELLED
    if standing.has_expired:
        return wording.EXPIRED
    if standing.is_past_deadline:
        return wording.PAST_DEADLINE
    if standing.is_frozen:
        return wording.FROZEN
    for measure, (limit, used) in standing.run_limits.items():
        if used > limit - (measure in budgets.MEASURED):
            return wording.run_limit_reached(measure, budgets.unscaled(measure, limit))
    return None


def is_held_by_rules(holds: Sequence[Hold]) -> bool:
    return any(hold.kind in ("rule", "tool") for hold in holds)


def budgets_due(rules: Rules, effect: Effect | None) -> list[Budget]:
    return [budget for budget in rules.budgets if effect or not budgets.waits_for_effect(budget)]


def _fits(budget: Budget, amount: int, state: State) -> bool:
    if state.round and budget.measure in budgets.REPORTED:
        return True  # the conversation went on while it waited
    # A measured budget reserves nothing, so others may have used it up since. An approved call goes ahead.
    is_reserved = amount <= state.reserved.get(budget.name, -1)
    if is_reserved and (state.round or budget.measure not in budgets.MEASURED):
        return True
    return budgets.has_room(budget, amount, used=state.used.get(budget.name, 0))


def _waived(holds: Sequence[Hold], facts: Facts, state: State) -> dict[str, str]:
    """The holds that a grant lets this call pass, each with the reviewer who gave it."""
    if state.round or facts.tool["high_impact"]:
        return {}
    grantable = {hold.name: hold for hold in holds if hold.grantable}
    return {
        rule: user.name
        for rule, user in state.grants
        if rule in grantable and quorum.can_satisfy_alone(user, grantable[rule], _principal_id(facts))
    }


def _why_show_again(round: Round, effect: Effect, holds: Sequence[Hold]) -> Cause | None:
    if round.state == "editing":
        return "edited"
    is_intact = digest.hash_of(digest.bound(round.subject, round.effect, round.salts)) == round.digest
    if round.state != "approved" or not is_intact or not effect.is_same_as(round.effect):
        return "changed"
    is_news = any(hold.kind == "unknown" and hold not in round.holds for hold in holds)
    return "held" if is_news else None  # those who voted did not know of that write


def _principal_id(facts: Facts) -> str:
    return facts.principal["id"] if facts.principal else ""
