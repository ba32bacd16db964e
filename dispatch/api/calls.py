from django.http import HttpRequest, HttpResponse
from ninja import Router

from audit.errors import Malformed, NotFound
from dispatch import handoff, intake, waiting
from dispatch.access import access_call
from dispatch.answers import call_object
from dispatch.api.auth import DEFAULT_WAIT, Wait, caller_of
from dispatch.api.requests import CallRequest, Report
from dispatch.api.responses import CALL, ClaimObject, respond, respond_with_call
from dispatch.cancelling import cancel_call
from dispatch.envelope import address
from dispatch.kinds.base import Failure, Success
from dispatch.models import Call, Status
from dispatch.proposals import Proposal
from dispatch.threads import in_pool

router = Router(tags=["Calls"])

IDEMPOTENCY_KEY = {"in": "header", "name": "Idempotency-Key", "schema": {"type": "string", "maxLength": 255}}


@router.post("/calls", response=CALL, openapi_extra={"parameters": [IDEMPOTENCY_KEY]})
async def propose_call(request: HttpRequest, body: CallRequest, wait: Wait = DEFAULT_WAIT) -> HttpResponse:
    """Returns as soon as the call is final, `unknown` or held. A refused call is still a call object."""
    caller = caller_of(request)
    traceparent = request.headers.get("traceparent", "")
    envelope = address(caller, run=body.run, on_behalf_of=body.principal, traceparent=traceparent)
    proposal = Proposal(body.tool, body.arguments, body.id or "", body.strict)
    accepted = await in_pool(intake.propose, envelope, proposal, idempotency_key=_idempotency_key(request))
    call = await waiting.wait_for_new(caller, accepted, waiting.are_done_or_held, wait)
    return await _answer(call, joined=accepted.joined)


@router.get("/calls/{id}", response=CALL)
async def get_call(request: HttpRequest, id: str, wait: Wait = DEFAULT_WAIT) -> HttpResponse:
    """Waits through a hold."""
    calls = await waiting.wait_for(caller_of(request), [id.replace("\0", "")], waiting.are_done, wait)
    if id not in calls:
        raise NotFound("This agent has no such call.")
    return await _answer(calls[id])


@router.post("/calls/{id}/cancel", response=CALL)
async def cancel(request: HttpRequest, id: str) -> HttpResponse:
    """A write that has started is not stopped: it is returned as it stands."""
    caller = caller_of(request)
    return await _answer(await in_pool(lambda: cancel_call(access_call(caller, id).id, actor=caller.actor)))


@router.post("/calls/{id}/claim", response=ClaimObject)
async def claim(request: HttpRequest, id: str) -> HttpResponse:
    """Take a `claimable` call to an external tool. It is given out once; after that the answer is 409."""
    return respond(await in_pool(lambda: handoff.claim(access_call(caller_of(request), id))))


@router.post("/calls/{id}/result", response=CALL)
async def report_result(request: HttpRequest, id: str, body: Report) -> HttpResponse:
    """Say what came of a claimed call."""
    error = body.error
    outcome = Failure("tool", error.code, error.message, error.no_effect) if error else Success(body.data)
    return await _answer(
        await in_pool(lambda: handoff.report(access_call(caller_of(request), id), body.claim, outcome))
    )


async def _answer(call: Call, *, joined: bool = False) -> HttpResponse:
    if call.status == Status.PENDING_APPROVAL:  # the only answer that needs the database
        return respond_with_call(await in_pool(call_object, call, joined=joined))
    return respond_with_call(call_object(call, joined=joined))


def _idempotency_key(request: HttpRequest) -> str:
    header = request.headers.get("Idempotency-Key")
    if header is None:
        return ""
    key = header[1:-1] if len(header) > 1 and header[0] == header[-1] == '"' else header
    if not 0 < len(key) <= 255:
        raise Malformed("An Idempotency-Key must have 1 to 255 characters.")
    return key
