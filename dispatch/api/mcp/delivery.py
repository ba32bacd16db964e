"""A client that was told to wait is owed the outcome. MCP has no idempotency key, so the debt is the key."""

from django.db import transaction

from dispatch.api import long_polls
from dispatch.calls import runs
from dispatch.calls.envelope import Envelope
from dispatch.models import Call
from secondkey_common.errors import NotFound
from secondkey_common.threads import in_pool


async def follow(envelope: Envelope, call_id: str, seconds: float) -> Call:
    """The call behind a handle, once it has ended or the time is up."""

    def is_theirs(calls: long_polls.Calls) -> bool:
        # The model supplies the handle, so it must not open the calls made for someone else.
        return call_id in calls and calls[call_id].run.principal_id == envelope.principal_id

    calls = await long_polls.wait_for(
        envelope.caller, [call_id], lambda calls: not is_theirs(calls) or long_polls.are_done(calls), seconds
    )
    if not is_theirs(calls):
        raise NotFound("There is no call with that handle.")
    return calls[call_id]


async def deliver(call: Call) -> bool:
    """Whether it was this request that settled the debt."""
    if call.is_open or not call.undelivered:
        return False
    return bool(await in_pool(Call.objects.filter(id=call.id, undelivered=True).update, undelivered=False))


def carry_labels(envelope: Envelope, call: Call) -> None:
    """A restarted agent collects a result in a new run. That run has then seen what the old one had."""
    tool = envelope.caller.catalog.tools.get(call.tool)
    if labels := {*call.run.labels, *(tool.config.labels if tool else ())}:
        with transaction.atomic():
            run = runs.lock_run(envelope.caller.agent, envelope.run, envelope.principal_id)
            run.labels = sorted({*run.labels, *labels})
            run.save(update_fields=["labels"])
