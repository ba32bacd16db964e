import time
from typing import Any

from django.http import HttpRequest, HttpResponse
from ninja import Router

from audit.errors import Refusal
from dispatch import formats, turns, waiting
from dispatch.access import calls_of
from dispatch.answers import call_object, result_of
from dispatch.api.auth import DEFAULT_WAIT, Wait, caller_of
from dispatch.api.requests import TurnRequest
from dispatch.api.responses import TurnObject, respond
from dispatch.envelope import Caller, address
from dispatch.formats import FORMATS, Answer, ProposedCall, Usage
from dispatch.models import Call, Status, Turn
from dispatch.proposals import Proposal
from dispatch.results import Result
from dispatch.threads import in_pool
from dispatch.values.names import portable_name

router = Router(tags=["Turns"])


@router.post("/turns", response={200: TurnObject, 202: TurnObject})
async def take_turn(request: HttpRequest, body: TurnRequest, wait: Wait = DEFAULT_WAIT) -> HttpResponse:
    """Post the model's message, and append the `messages` that come back. Resend it to wait through holds."""
    caller, provider, ends_at = caller_of(request), FORMATS[body.format], time.monotonic() + wait
    try:
        proposed = provider.calls(body.message)
        usage = provider.usage(body.usage) if body.usage else Usage()
    except formats.Malformed as error:
        raise Refusal(str(error)) from error
    proposals = [
        Proposal(each.name, each.arguments, each.id, body.strict, each.echo)
        for each in proposed
        if not _is_wait(body, each)
    ]
    if len(proposals) < len(proposed):
        await _wait_for_an_outcome(caller, body.run, wait)

    envelope = address(
        caller, run=body.run, on_behalf_of=body.principal, traceparent=request.headers.get("traceparent", "")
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
    until = waiting.are_done_or_held if is_new else waiting.are_done
    calls = await waiting.wait_for(caller, turn.call_ids, until, ends_at - time.monotonic())
    answer = await in_pool(_turn_object, body, turn, proposed, [calls[id] for id in turn.call_ids])
    return respond(answer, status=200 if answer["done"] else 202)


def _is_wait(body: TurnRequest, proposed: ProposedCall) -> bool:
    return body.native_waiting and FORMATS[body.format].is_wait(proposed)


async def _wait_for_an_outcome(caller: Caller, run: str, seconds: float) -> None:
    """The model used its provider's own tool for waiting, which is the gateway's to answer."""
    owed = calls_of(caller).filter(run__name=run, undelivered=True).values_list("id", flat=True)
    if ids := await in_pool(list, owed):
        await waiting.wait_for(
            caller, ids, lambda calls: not all(call.is_open for call in calls.values()), seconds
        )


def _turn_object(
    body: TurnRequest, turn: Turn, proposed: list[ProposedCall], calls: list[Call]
) -> dict[str, Any]:
    provider, still_open = FORMATS[body.format], [call for call in calls if call.is_open]
    messages = None
    if body.partial or not still_open:
        waited = Result(
            "A call has ended; its result follows." if turn.update_ids else "No call has ended yet."
        )
        remaining = iter(calls)
        answers = [
            Answer(each, waited, is_error=False) if _is_wait(body, each) else _answer(each, next(remaining))
            for each in proposed
        ]
        messages = provider.messages(answers, native_waiting=body.native_waiting)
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
        "calls": [call_object(call, joined=call.turn_id != turn.id) for call in calls],
        "messages": messages,
        "stop_reason": turns.stop_reason(turn, calls),
        "updates": updates,
    }


def _answer(proposed: ProposedCall, call: Call) -> Answer:
    return Answer(proposed, result_of(call), is_error=call.status != Status.SUCCEEDED, waiting=call.is_open)
