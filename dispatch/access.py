"""Loading calls for an agent, which sees only its own."""

from django.db.models import QuerySet

from audit.errors import NotFound
from dispatch.envelope import Caller
from dispatch.models import Call


def calls_of(caller: Caller) -> QuerySet[Call]:
    calls = Call.objects.filter(agent_id=caller.agent.id).select_related("run")
    if principal := caller.key.verified_principal:
        calls = calls.filter(run__principal_id=principal["id"])
    return calls


def access_call(caller: Caller, call_id: str) -> Call:
    found = calls_of(caller).filter(id=call_id) if "\0" not in call_id else ()
    for call in found:
        return call
    raise NotFound("This agent has no such call.")
