from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Path, Router

from dispatch import actions
from dispatch.api.auth import caller_of
from dispatch.api.requests import NAME, RunChanges
from dispatch.api.responses import RunObject, respond
from dispatch.calls import runs
from dispatch.calls.envelope import Caller
from dispatch.calls.meters import Gauge, own_readings
from dispatch.models import Call, Run
from dispatch.policy import budgets
from dispatch.policy.budgets import unscaled
from dispatch.values.names import portable_name
from secondkey_common.threads import in_pool

DESCRIPTION = """
A run is one task or conversation, under the name that your application gave it.
"""
router = Router(tags=["Runs"])

MOST_HELD = 200
RunName = Annotated[str, Path(max_length=200, pattern=NAME)]


@router.post("/runs/{path:run}/cancel", response=RunObject)
async def cancel_run(request: HttpRequest, run: RunName) -> HttpResponse:
    """Cancels its open calls, and every later one."""
    caller = caller_of(request)
    found = await in_pool(runs.find_run, caller, run)
    await in_pool(actions.cancel_run, found, actor=caller.actor)
    return respond(await in_pool(_run_object, caller, found))


@router.get("/runs/{path:run}", response=RunObject)
async def get_run(request: HttpRequest, run: RunName) -> HttpResponse:
    """Gives its labels, its usage, and what is left of each budget."""
    caller = caller_of(request)
    return respond(await in_pool(lambda: _run_object(caller, runs.find_run(caller, run))))


@router.put("/runs/{path:run}", response=RunObject)
async def put_run(request: HttpRequest, run: RunName, body: RunChanges) -> HttpResponse:
    """Sets any of its fields, and makes the run if it is new."""
    caller, changes = caller_of(request), body.model_dump(exclude_unset=True)
    return respond(await in_pool(lambda: _run_object(caller, runs.update_run(caller, run, changes))))


def _run_object(caller: Caller, run: Run) -> dict[str, Any]:
    configured = [Gauge.of(budget, run).reading() for budget in caller.catalog.config.budgets]
    return {
        "name": run.name,
        "principal": run.principal_id or None,
        "labels": run.labels,
        "task": run.task,
        "toolset": run.toolset or None,
        "deadline": run.deadline,
        "outcome": run.outcome or None,
        "answer": run.answer,
        "cancelled": run.cancelled_at is not None,
        "held": _held(run),
        "usage": {measure: unscaled(measure, getattr(run, measure)) for measure in budgets.MEASURES},
        "budgets": [*configured, *own_readings(run)],
    }


def _held(run: Run) -> list[dict[str, Any]]:
    """They are sorted here, because SQLite would otherwise read every call in order."""
    ids = sorted(run.call_set.filter(round__gt=0).values_list("id", flat=True))[-MOST_HELD:]
    calls = Call.objects.filter(id__in=ids).order_by("id").values("id", "provider_id", "status", "tool")
    return [
        {**call, "provider_id": call["provider_id"] or None, "alias": portable_name(call["tool"])}
        for call in calls
    ]
