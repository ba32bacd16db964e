"""The variables that expressions read. Authority in them comes from rows, never from arguments."""

import json
from typing import Any

from django.utils import timezone

from accounts.models import Agent
from dispatch.catalog import Tool
from dispatch.models import Call, Run
from dispatch.policy import Variables


def agent_facts(agent: Agent) -> dict[str, Any]:
    return {"name": agent.name, "roles": agent.roles}


def facts_now(agent: Agent, run: Run) -> dict[str, Any]:
    """The part of a decision's input that moves on afterwards, and so is stored with the call."""
    return {
        "agent": agent_facts(agent),
        "run": {"name": run.name, "labels": run.labels, "calls": run.calls},
        "now": timezone.now().isoformat(),
    }


def variables_of(call: Call, tool: Tool) -> Variables:
    """Everything that the call's latest decision read."""
    variables = {
        **call.facts,
        "args": json.loads(call.arguments),
        "tool": {"name": tool.name, "effect": tool.config.effect, "high_impact": tool.config.high_impact},
    }
    if call.principal:
        variables["principal"] = call.principal
    if call.inspection:
        variables.update(resource=call.inspection["resource"], version=call.inspection["version"])
    return variables
