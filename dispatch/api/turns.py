import time
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router

from dispatch.api import formats, long_polls, plans
from dispatch.api.access import undelivered_ids
from dispatch.api.answers import call_object, result_of
from dispatch.api.auth import DEFAULT_WAIT, Wait, caller_of
from dispatch.api.formats import FORMATS, Answer, ProposedCall
from dispatch.api.requests import TurnRequest
from dispatch.api.responses import TurnObject, respond
from dispatch.calls import turns
from dispatch.calls.envelope import Caller, address
from dispatch.calls.finish_reasons import is_complete
from dispatch.calls.proposals import Proposal
from dispatch.calls.repeats import Joined
from dispatch.calls.turns import Usage
from dispatch.kinds.results import Result
from dispatch.models import Call, Turn
from dispatch.policy.endings import Status
from dispatch.values.names import portable_name
from secondkey_common.errors import Refusal
from secondkey_common.threads import in_pool

DESCRIPTION = """
A turn is the model's whole message. The [REST guide](../guides/rest.md) in the manual has a loop.

- Reads run in parallel, up to eight at a time by default.
- Each write waits for the calls before it, and later calls wait for the write.
- If a write is held, later writes are inspected early. Those that are also held form a
  [plan](../concepts/plans.md) with it.
- If a write does not succeed, later writes are cancelled as `dependency_failed`. Later reads still run.
- A call to an unknown tool counts as a write if, of the tools that the agent can see, the one with the most
  similar name is a write.
"""
router = Router(tags=["Turns"])


@router.post("/turns", response={200: TurnObject, 202: TurnObject})
async def take_turn(request: HttpRequest, body: TurnRequest, wait: Wait = DEFAULT_WAIT) -> HttpResponse:
    """Takes the model's message, and answers every call in it, in order. Send it again to wait through
    holds."""
    caller, provider, ends_at = caller_of(request), FORMATS[body.format], time.monotonic() + wait
    try:
        proposed = provider.calls(body.message)
        usage = provider.usage(body.usage) if body.usage else Usage()
    except formats.Malformed as error:
        raise Refusal(str(error)) from error
    reasons = (body.finish_reason, provider.finish_reason(body.message))
    finish_reason = next((reason for reason in reasons if not is_complete(reason)), None)
    proposals = [
        Proposal(each.name, each.arguments, each.id, body.strict, each.echo, str(body.turn), finish_reason)
        for each in proposed
        if not _is_wait(body, each)
    ]
    if len(proposals) < len(proposed):
        await _wait_for_an_outcome(caller, body.run, wait)

    traceparent = request.headers.get("traceparent", "")
    envelope = address(
        caller, run=body.run, on_behalf_of=body.principal, traceparent=traceparent, task=body.task
    )
    message = turns.Message(
        str(body.turn),
        body.format,
        proposals,
        body.after or {},
        usage,
        body.model or "",
        body.prompt_version or "",
    )
    turn, is_new = await in_pool(turns.take_turn, envelope, message)
    until = long_polls.are_done_or_held if is_new else long_polls.are_done
    calls = await long_polls.wait_for(caller, turn.call_ids, until, ends_at - time.monotonic())
    plan_id = next((call.plan_id for call in calls.values() if call.turn_id == turn.id), None)
    if plan_id and is_new and any(call.is_open for call in calls.values()):
        # The writes behind a held one are being looked at, and may be held with it.
        left = ends_at - time.monotonic()
        await long_polls.wait_on_plan(caller, plan_id, lambda: not plans.is_gathering(plan_id), left)
        calls = await long_polls.wait_for(caller, turn.call_ids, until, ends_at - time.monotonic())
    answer = await in_pool(_turn_object, body, turn, proposed, [calls[id] for id in turn.call_ids])
    approval = await in_pool(plans.open_approval, plan_id) if plan_id else None
    answer["plan"] = {"id": plan_id, "approval": approval} if approval else None
    return respond(answer, status=200 if answer["done"] else 202)


def _is_wait(body: TurnRequest, proposed: ProposedCall) -> bool:
    return body.native_waiting and FORMATS[body.format].is_wait(proposed)


async def _wait_for_an_outcome(caller: Caller, run: str, seconds: float) -> None:
    """The model used its provider's own tool for waiting, which is the gateway's to answer."""
    if ids := await in_pool(undelivered_ids, caller, run):
        await long_polls.wait_for(
            caller, ids, lambda calls: not all(call.is_open for call in calls.values()), seconds
        )


def _turn_object(
    body: TurnRequest, turn: Turn, proposed: list[ProposedCall], calls: list[Call]
) -> dict[str, Any]:
    provider, still_open = FORMATS[body.format], [call for call in calls if call.is_open]
    joins = [
        Joined.COPY
        if call.id in turn.call_ids[:position]
        else Joined.REPEAT
        if call.turn_id != turn.id
        else None
        for position, call in enumerate(calls)
    ]
    messages = None
    if body.partial or not still_open:
        waited = Result(
            "A call has ended; its result follows." if turn.update_ids else "No call has ended yet."
        )
        remaining = zip(calls, joins, strict=True)
        answers = [
            Answer(each, waited, is_error=False) if _is_wait(body, each) else _answer(each, *next(remaining))
            for each in proposed
        ]
        messages = provider.messages(answers, native_waiting=body.native_waiting, model=body.model or "")
        if still_open:
            turns.owe_outcomes(still_open)

    updates = []
    for call in Call.objects.filter(id__in=turn.update_ids).select_related("run").order_by("id"):
        late = _answer(
            ProposedCall(call.provider_id, portable_name(call.tool), echo=call.provider_echo), call
        )
        updates.append(
            {**call_object(call), "messages": provider.updates([late], native_waiting=body.native_waiting)}
        )
    return {
        "done": not still_open,
        "calls": [call_object(call, joined=joined) for call, joined in zip(calls, joins, strict=True)],
        "messages": messages,
        "stop_reason": turns.stop_reason(turn, calls),
        "updates": updates,
    }


def _answer(proposed: ProposedCall, call: Call, joined: Joined | None = None) -> Answer:
    """A late outcome goes to the original's provider id, so a call that joined is answered for good."""
    is_error = call.status != Status.SUCCEEDED
    return Answer(proposed, result_of(call, joined), is_error, waiting=call.is_open and not joined)
