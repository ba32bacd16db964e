"""The tools that an agent can reach, and what stands in its way."""

from typing import NamedTuple

from django.utils import timezone

from accounts.models import Agent
from dispatch.calls.job import agent_facts
from dispatch.catalog.discovery import visible_tools
from dispatch.catalog.in_force import Tool, current_catalog
from dispatch.policy.facts import Timestamp


class Reach(NamedTuple):
    tool: Tool
    allowed_by: list[str]
    approval: str


def reach_of(agent: Agent) -> list[Reach]:
    """Writes come first. It is the list that the agent itself is given."""
    facts, now, rows = agent_facts(agent), Timestamp(timezone.now().isoformat()), []
    for tool in visible_tools(current_catalog(agent.tenant_id), facts):
        rules = [rule for rule in tool.policy.for_agent(facts) if not rule.shadow]
        holds = [rule for rule in rules if rule.then == "hold"]
        always = tool.config.high_impact or any(rule.when is None and not rule.grantable for rule in holds)
        over_budget = any(budget.then == "hold" for budget in tool.budgets)
        approval = "Always" if always else "Sometimes" if holds or over_budget else "Never"
        if (always or holds) and tool.policy.observes(facts, now):
            approval = f"{'Only over a budget' if over_budget else 'Not'} while it is observed"
        allowing = [rule.name for rule in rules if rule.then == "allow"]
        rows.append(Reach(tool, allowing, approval))
    return sorted(rows, key=lambda row: (row.tool.config.effect != "write", row.tool.name))
