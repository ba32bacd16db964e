"""Loading calls for an agent, which sees only its own."""

from collections.abc import Collection

from dispatch.calls.envelope import Caller
from dispatch.models import Call, Run
from secondkey_common import plain_sql
from secondkey_common.errors import NotFound


def read_calls(caller: Caller, ids: Collection[str]) -> list[Call]:
    """The caller's own among these, less their large columns. Every long poll comes through here."""
    calls = plain_sql.select_without(Call, ("inspection", "diagnostics"), ids)
    calls = [call for call in calls if call.agent_id == caller.agent.id]
    runs = {run.id: run for run in plain_sql.select_without(Run, (), {call.run_id for call in calls})}
    for call in calls:
        call.run = runs[call.run_id]
    principal = caller.key.verified_principal
    return [call for call in calls if not principal or call.run.principal_id == principal["id"]]


def undelivered_ids(caller: Caller, run: str) -> list[str]:
    owed = Call.objects.filter(agent_id=caller.agent.id, run__name=run, undelivered=True)
    return [call.id for call in read_calls(caller, list(owed.values_list("id", flat=True)))]


def access_call(caller: Caller, call_id: str) -> Call:
    for call in read_calls(caller, [call_id] if "\0" not in call_id else []):
        return call
    raise NotFound("This agent has no such call.")
