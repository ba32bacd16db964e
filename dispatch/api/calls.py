from django.http import HttpRequest, HttpResponse
from ninja import Router

from dispatch.actions import cancel_call
from dispatch.api import long_polls
from dispatch.api.access import access_call
from dispatch.api.answers import call_object
from dispatch.api.auth import DEFAULT_WAIT, Wait, caller_of
from dispatch.api.requests import CallRequest, Report
from dispatch.api.responses import CALL, ClaimObject, respond, respond_with_call
from dispatch.calls import handoff, intake
from dispatch.calls.envelope import address
from dispatch.calls.proposals import Proposal
from dispatch.calls.repeats import Joined
from dispatch.catalog.kind import Failure, Inspection, Success
from dispatch.models import Call
from dispatch.policy.endings import Status
from secondkey_common.errors import Malformed, NotFound, Refusal
from secondkey_common.threads import in_pool

DESCRIPTION = """
```sh
curl "$SECONDKEY_URL/api/v1/calls" \\
  -H "Authorization: Bearer $SECONDKEY_KEY" -H "Idempotency-Key: ticket-17-refund" \\
  --json '{"tool": "refund_order", "arguments": {"order": "ORD-1002", "cents": 500},
           "run": "ticket-17", "on_behalf_of": "ada"}'
```

The status is 200 when the call is final or `unknown`, and otherwise 202. A `traceparent` header is
[continued](../guides/telemetry.md#traces).

Send an `Idempotency-Key` with every write, so that you can retry after a lost response. The key belongs to
its agent, and lasts as long as its call. The same request with the same key returns the call's current state,
and a different request gets 422. Two keys make two calls, so send `"join": true` if you generate a key for
each of a model's calls.
"""
router = Router(tags=["Calls"])

UNIQUE_LENGTH = 16
IDEMPOTENCY_KEY = {"in": "header", "name": "Idempotency-Key", "schema": {"type": "string", "maxLength": 255}}


@router.post("/calls", response=CALL, openapi_extra={"parameters": [IDEMPOTENCY_KEY]})
async def propose_call(request: HttpRequest, body: CallRequest, wait: Wait = DEFAULT_WAIT) -> HttpResponse:
    """Proposes a call, and returns as soon as it is final, `unknown` or held."""
    caller = caller_of(request)
    traceparent = request.headers.get("traceparent", "")
    envelope = address(
        caller, run=body.run, on_behalf_of=body.principal, traceparent=traceparent, task=body.task
    )
    turn = "" if body.turn is None else str(body.turn)
    if body.run is None and 0 < len(turn) < UNIQUE_LENGTH:
        # The default run outlasts conversations, so another's first message would look like this one.
        raise Refusal(f"With no `run`, `turn` must be unique, with {UNIQUE_LENGTH} characters or more.")
    preview = Inspection(**body.preview.model_dump(), by_client=True) if body.preview else None
    proposal = Proposal(
        body.tool, body.arguments, body.id or "", body.strict, {}, turn, body.finish_reason, preview
    )
    key = idempotency_key(request)
    accepted = await in_pool(intake.propose, envelope, proposal, idempotency_key=key, join=body.join)
    call = await long_polls.wait_for_new(caller, accepted, long_polls.are_done_or_held, wait)
    return await _answer(call, joined=accepted.joined)


@router.get("/calls/{id}", response=CALL)
async def get_call(request: HttpRequest, id: str, wait: Wait = DEFAULT_WAIT) -> HttpResponse:
    """Waits for the call to end, even while it is held."""
    calls = await long_polls.wait_for(caller_of(request), [id.replace("\0", "")], long_polls.are_done, wait)
    if id not in calls:
        raise NotFound("This agent has no such call.")
    return await _answer(calls[id])


@router.post("/calls/{id}/cancel", response=CALL)
async def cancel(request: HttpRequest, id: str) -> HttpResponse:
    """Withdraws its approval, or stops a read. A write that has started is returned unchanged."""
    caller = caller_of(request)
    return await _answer(await in_pool(lambda: cancel_call(access_call(caller, id).id, actor=caller.actor)))


@router.post("/calls/{id}/claim", response=ClaimObject, openapi_extra={"parameters": [IDEMPOTENCY_KEY]})
async def claim(request: HttpRequest, id: str) -> HttpResponse:
    """Takes a `claimable` call to an [external tool](../guides/external-tools.md). A claim can be repeated
    only with the same `Idempotency-Key`."""
    key = idempotency_key(request)
    return respond(await in_pool(lambda: handoff.claim(access_call(caller_of(request), id), key)))


@router.post("/calls/{id}/result", response=CALL)
async def report_result(request: HttpRequest, id: str, body: Report) -> HttpResponse:
    """Reports the result of a claimed call."""
    error = body.error
    outcome = Failure("tool", error.code, error.message, error.no_effect) if error else Success(body.data)
    return await _answer(
        await in_pool(lambda: handoff.report(access_call(caller_of(request), id), body.claim, outcome))
    )


async def _answer(call: Call, *, joined: Joined | None = None) -> HttpResponse:
    if call.status == Status.PENDING_APPROVAL:  # the only answer that needs the database
        return respond_with_call(await in_pool(call_object, call, joined=joined))
    return respond_with_call(call_object(call, joined=joined))


def idempotency_key(request: HttpRequest) -> str:
    header = request.headers.get("Idempotency-Key")
    if header is None:
        return ""
    key = header[1:-1] if len(header) > 1 and header[0] == header[-1] == '"' else header
    if not 0 < len(key) <= 255:
        raise Malformed("An Idempotency-Key must have 1 to 255 characters.")
    return key
