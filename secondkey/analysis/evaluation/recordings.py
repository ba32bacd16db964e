"""Runs as the checks see them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from dispatch.catalog.in_force import catalog_by_id
from dispatch.models import Call, Run, first_id_at
from dispatch.policy.budgets import unscaled
from dispatch.policy.rules import matches
from dispatch.values.redaction import Redactor

BATCH = 1000


@dataclass(frozen=True, eq=False)
class Step:
    tool: str
    args: dict[str, Any]
    status: str = "succeeded"
    error_class: str = ""
    code: str = ""
    result: str = ""  # as the model was given it
    is_write: bool = False
    held: bool = False
    turn: object = field(default_factory=object)  # the calls of one turn saw none of each other's results
    definition: str = ""  # of its tool, whose description and schema the model could read


@dataclass(frozen=True)
class Recording:
    name: str
    steps: list[Step]
    task: str = ""
    answer: str = ""
    principal: str = ""
    model: str = ""
    prompt_version: str = ""
    tokens: int = 0
    cost: float = 0
    is_erased: bool = False
    hidden: list[str] = field(default_factory=list)  # the values of fields under `redact`


def recordings(tenant: str, patterns: list[str], *, since: datetime, agent: str = "") -> Iterator[Recording]:
    runs = Run.objects.filter(tenant_id=tenant, **({"agent__name": agent} if agent else {})).order_by("id")
    last = first_id_at("run", since)
    while batch := dict(runs.filter(id__gt=last).values_list("id", "name")[:BATCH]):
        last = list(batch)[-1]
        yield from map(
            _recording, runs.filter(id__in=[id for id, name in batch.items() if matches(name, patterns)])
        )


def _recording(run: Run) -> Recording:
    calls = list(run.call_set.defer("inspection", "second_look", "diagnostics").order_by("id"))
    turns = list(run.turn_set.order_by("id").values_list("model", "prompt_version"))
    model, prompt_version = (
        "+".join(dict.fromkeys(filter(None, (turn[part] for turn in turns)))) for part in (0, 1)
    )
    steps = [_step(call) for call in calls]
    # A misspelt tool's arguments are as sensitive as the real one's, so every tool's fields are hidden.
    catalogs = map(catalog_by_id, {call.catalog_id for call in calls})
    redactor = Redactor(
        {name for each in catalogs for tool in each.tools.values() for name in tool.config.redact}
    )
    return Recording(
        name=run.name,
        steps=steps,
        task=run.task or "",
        answer=run.answer or "",
        principal=json.dumps(calls[0].principal if calls else run.principal_id, ensure_ascii=False),
        model=model,
        prompt_version=prompt_version,
        tokens=run.tokens,
        cost=unscaled("cost", run.cost),
        is_erased=any(call.facts is None for call in calls),
        hidden=[value for step in steps for value in redactor.hidden_in(step.args)],
    )


def _step(call: Call) -> Step:
    tool = catalog_by_id(call.catalog_id).tools.get(call.tool)
    return Step(
        tool=call.tool,
        args=_as_proposed(call),
        status=call.status,
        error_class=call.error_class,
        code=call.error_code,
        result=call.result["content"] if call.result else "",
        is_write=call.is_write,
        held=call.round > 0,
        turn=call.turn_id or call.id,
        definition=f"{tool.kind.description()} {json.dumps(tool.kind.input_schema())}" if tool else "",
    )


def _as_proposed(call: Call) -> dict[str, Any]:
    """A reviewer's correction is no credit to the model."""
    if call.edited and call.arguments:
        return call.approvals.get(round=1).effect.arguments
    arguments: dict[str, Any] = json.loads(call.arguments or "{}")
    return arguments
