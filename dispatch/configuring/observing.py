"""What `observe` switches off, in words for `apply` and `doctor`."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from dispatch.catalog.in_force import Catalog
from dispatch.catalog.problems import Problem, some, warning
from dispatch.configuring.checks.names import Agents
from dispatch.policy.facts import AgentFacts
from dispatch.policy.rules import Rules, matches
from dispatch.policy.terms import Observation

LONG = timedelta(days=90)


def switched_off(catalog: Catalog, agents: Agents | None, now: datetime) -> list[str]:
    """A heading, then a line for each kind of guard. Empty when nobody is observed."""
    terms = catalog.config.observe
    if terms is None or terms.until <= now:
        return []
    names = [name for name in agents or () if matches(name, terms.agents)]
    who = f" (now {some(names)})" if names else ""
    rules = [rule for rule in catalog.config.rules if not rule.shadow]
    guards = {
        "hold rules": [rule.name for rule in rules if rule.then == "hold"],
        "deny rules": [rule.name for rule in rules if rule.then == "deny"],
        "high_impact on": [name for name, tool in catalog.tools.items() if tool.config.high_impact],
    }
    lines = [f"{kind} {some(found)}" for kind, found in guards.items() if found]
    observed = [AgentFacts(name=name, roles=(agents or {})[name]) for name in names]
    if opened := [name for name, tool in catalog.tools.items() if _is_opened(tool.policy, observed)]:
        lines.append(f"so they are also offered {some(opened)}, which a rule always denies them")
    return [
        f"Only observing {', '.join(terms.agents)}{who} until {_end(terms)}. Not enforced for them:",
        *(lines or ["nothing yet: there is no hold rule, deny rule or high_impact tool"]),
    ]


def observing_problems(catalog: Catalog, now: datetime) -> Iterator[Problem]:
    """Only warnings: a file must not stop applying because a day has passed."""
    if (terms := catalog.config.observe) is None:
        return
    place = ("observe", "until")
    if terms.until <= now:
        yield warning(place, f"observing ended on {_end(terms)}, so all is enforced; remove observe")
    elif terms.until - now > LONG:
        days = (terms.until - now).days
        yield warning(
            place, f"these agents go unguarded for {days:,} more days; a week or two shows most holds"
        )


def _is_opened(rules: Rules, agents: list[AgentFacts]) -> bool:
    says = ({(rule.then, rule.when) for rule in rules.for_agent(each) if not rule.shadow} for each in agents)
    return any(("deny", None) in said and any(then == "allow" for then, _ in said) for said in says)


def _end(terms: Observation) -> str:
    return f"{terms.until:%Y-%m-%d %H:%M} UTC"
