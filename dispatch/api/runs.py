from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Path, Router

from dispatch import budgets, cancelling, runs
from dispatch.api.auth import caller_of
from dispatch.api.requests import NAME, RunChanges
from dispatch.api.responses import RunObject, respond
from dispatch.envelope import Caller
from dispatch.meters import Gauge, unscaled
from dispatch.models import Run
from dispatch.threads import in_pool

router = Router(tags=["Runs"])

RunName = Annotated[str, Path(max_length=200, pattern=NAME)]


@router.post("/runs/{path:run}/cancel", response=RunObject)
async def cancel_run(request: HttpRequest, run: RunName) -> HttpResponse:
    """Withdraws its approvals, stops its reads and refuses further calls."""
    caller = caller_of(request)
    found = await in_pool(runs.find_run, caller, run)
    await in_pool(cancelling.cancel_run, found, actor=caller.actor)
    return respond(await in_pool(_run_object, caller, found))


@router.get("/runs/{path:run}", response=RunObject)
async def get_run(request: HttpRequest, run: RunName) -> HttpResponse:
    """Its usage, and what is left of each budget."""
    caller = caller_of(request)
    return respond(await in_pool(lambda: _run_object(caller, runs.find_run(caller, run))))


@router.put("/runs/{path:run}", response=RunObject)
async def put_run(request: HttpRequest, run: RunName, body: RunChanges) -> HttpResponse:
    """Makes the run if it is new. Fields that are left out stay as they are."""
    caller, changes = caller_of(request), body.model_dump(exclude_unset=True)
    return respond(await in_pool(lambda: _run_object(caller, runs.update_run(caller, run, changes))))


def _run_object(caller: Caller, run: Run) -> dict[str, Any]:
    configured = [budgets.reading(Gauge.of(budget, run)) for budget in caller.catalog.config.budgets]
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
        "usage": {measure: unscaled(measure, getattr(run, measure)) for measure in budgets.MEASURES},
        "budgets": [*configured, *budgets.own_readings(run)],
    }
