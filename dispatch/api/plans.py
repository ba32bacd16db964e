from functools import partial
from typing import Any

from django.conf import settings
from django.db.models import Min, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from ninja import Router

from dispatch.actions import cancel_plan
from dispatch.api import long_polls
from dispatch.api.answers import call_object
from dispatch.api.auth import DEFAULT_WAIT, Wait, caller_of
from dispatch.api.calls import IDEMPOTENCY_KEY, idempotency_key
from dispatch.api.requests import PlanFields, PlanRequest
from dispatch.api.responses import PlanObject, respond
from dispatch.calls.deferrals import UPSTREAM
from dispatch.calls.envelope import Caller, address
from dispatch.calls.plans import proposing
from dispatch.calls.proposals import Proposal
from dispatch.calls.repeats import Joined
from dispatch.models import CLIENT, Approval, Call, Plan
from dispatch.policy.endings import OPEN, Status
from dispatch.scheduling.queue import BEHIND_A_CALL
from secondkey_common.errors import NotFound
from secondkey_common.threads import in_pool

DESCRIPTION = """
A [plan](../concepts/plans.md) is a list of calls that people review together.
"""
router = Router(tags=["Plans"])

PLAN = {200: PlanObject, 202: PlanObject}


@router.post("/plans", response=PLAN, openapi_extra={"parameters": [IDEMPOTENCY_KEY]})
async def propose_plan(request: HttpRequest, body: PlanRequest, wait: Wait = DEFAULT_WAIT) -> HttpResponse:
    """Proposes a plan, and returns once each call is held, final or waiting its turn. It takes an
    `Idempotency-Key`. Without one, an identical plan in the same run joins the open plan."""
    caller, traceparent = caller_of(request), request.headers.get("traceparent", "")
    envelope = address(
        caller, run=body.run, on_behalf_of=body.principal, traceparent=traceparent, task=body.task
    )
    draft = draft_of(body, strict=body.strict)
    plan = await in_pool(proposing.propose, envelope, draft, idempotency_key=idempotency_key(request))
    await wait_for(caller, plan, wait, through_holds=False)
    return await _answer(plan)


@router.get("/plans/{id}", response=PLAN)
async def get_plan(request: HttpRequest, id: str, wait: Wait = DEFAULT_WAIT) -> HttpResponse:
    """Waits for the plan to end, even while rows are held."""
    caller = caller_of(request)
    plan = await in_pool(access_plan, caller, id)
    await wait_for(caller, plan, wait, through_holds=True)
    return await _answer(plan)


@router.post("/plans/{id}/cancel", response=PLAN)
async def cancel(request: HttpRequest, id: str) -> HttpResponse:
    """Cancels what has not started."""
    caller = caller_of(request)
    plan = await in_pool(access_plan, caller, id)
    await in_pool(cancel_plan, plan.id, actor=caller.actor)
    return await _answer(plan)


def draft_of(body: PlanFields, *, strict: bool = False) -> proposing.Draft:
    proposals = [Proposal(row.tool, row.arguments, strict=strict) for row in body.calls]
    return proposing.Draft(proposals, body.title or "", body.independent)


def access_plan(caller: Caller, plan_id: str) -> Plan:
    plans = Plan.objects.filter(run__agent_id=caller.agent.id).select_related("run")
    if principal := caller.key.verified_principal:
        plans = plans.filter(run__principal_id=principal["id"])
    if plan := plans.filter(id=plan_id.replace("\0", "?")).first():
        return plan
    raise NotFound("This agent has no such plan.")


async def wait_for(caller: Caller, plan: Plan, seconds: float, *, through_holds: bool) -> None:
    own = set(await in_pool(list, plan.rows.values_list("id", flat=True)))
    calls = [plan.rows.all(), Call.objects.filter(id__in=set(plan.call_ids) - own)]
    until = partial(_is_done, calls) if through_holds else partial(_is_at_rest, plan.id, calls)
    await long_polls.wait_on_plan(caller, plan.id, until, seconds)


def is_gathering(plan_id: str) -> bool:
    return Plan.objects.filter(id=plan_id).exclude(looking_at="").exists()


def calls_of(plan: Plan) -> list[Call]:
    """One for each position."""
    found = Call.objects.defer("facts", "inspection", "diagnostics").in_bulk(plan.call_ids)
    for call in found.values():
        call.run = plan.run
    return [found[call_id] for call_id in plan.call_ids]


def open_approval(plan_id: str) -> dict[str, Any] | None:
    """While any of the rounds under its digest waits for votes."""
    plan = Plan.outline(plan_id)
    waiting = plan.approvals.filter(state=Approval.State.OPEN)
    expires_at = plan.digest and waiting.aggregate(soonest=Min("expires_at"))["soonest"]
    return (
        {"url": review_url(plan_id), "digest": plan.digest, "expires_at": expires_at} if expires_at else None
    )


def review_url(plan_id: str) -> str:
    return f"{settings.PUBLIC_URL}/approvals/{plan_id}"


def _is_done(calls: list[QuerySet[Call]]) -> bool:
    """Nothing more will happen to them, unless the agent itself claims one."""
    claimable = (each.filter(status=Status.QUEUED, waiting_for=CLIENT).exists() for each in calls)
    return not any(each.filter(status__in=OPEN).exists() for each in calls) or any(claimable)


def _is_at_rest(plan_id: str, calls: list[QuerySet[Call]]) -> bool:
    waits = Q(waiting_for__startswith=BEHIND_A_CALL) | Q(waiting_for__in=(CLIENT, UPSTREAM))
    busy = (each.filter(~waits, status__in=(Status.QUEUED, Status.RUNNING)).exists() for each in calls)
    return not (is_gathering(plan_id) or any(busy))


async def _answer(plan: Plan) -> HttpResponse:
    answer = await in_pool(_plan_object, plan)
    return respond(answer, status=200 if answer["done"] else 202)


def _plan_object(plan: Plan) -> dict[str, Any]:
    calls = calls_of(plan)
    return {
        "id": plan.id,
        "done": not any(call.is_open for call in calls),
        "calls": [
            call_object(call, joined=None if call.plan_id == plan.id else Joined.REPEAT) for call in calls
        ],
        "approval": open_approval(plan.id),
    }
