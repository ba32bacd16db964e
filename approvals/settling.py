"""A person's word on a write whose outcome is unknown."""

from django.db import transaction

from accounts.interventions import Custody
from accounts.models import Role, User
from approvals import access
from approvals.history import latest
from audit.trace import events_of
from dispatch import actions as calls
from dispatch.calls.evidence import redactor_for
from dispatch.calls.job import Job
from dispatch.catalog.in_force import catalog_by_id
from dispatch.kinds.results import Result
from dispatch.models import Call
from dispatch.policy import quorum
from dispatch.policy.endings import Ending, Status
from dispatch.policy.holds import Hold
from dispatch.values.strict import sanitize
from secondkey_common.errors import Forbidden, Outdated, Refusal

HAPPENED = Result("A person checked, and this call did take effect. Its result was lost. Do not repeat it.")
DID_NOT_HAPPEN = Ending(
    Status.FAILED, "tool", "did_not_happen", "A person checked, and this call had no effect."
)


def why_cannot_settle(user: User, call: Call) -> str:
    if not user.has_role(Role.REVIEWER):
        return "Only users with the reviewer role can settle a write."
    principal_id, seats = call.run.principal_id, _seats(call)
    # Settling frees a budget and invites a retry, so it is the principal's only if nobody else had a say.
    seats = [seat for seat in seats if not seat.for_principal] or seats
    if any(seat.admits(user, principal_id) for seat in seats):
        return Custody.of(user).why_barred(principal_id, call.created_at) or access.why_unproven(user)
    if user.is_principal(principal_id):
        return "This call was made on your behalf, so someone else must settle it."
    who = " or ".join(dict.fromkeys(seat.label for seat in seats))
    return f"Only someone who could have voted on this call can settle it: {who}."


def _seats(call: Call) -> list[quorum.Seat]:
    """Those of its last round, or of the holds that a grant let it pass. Otherwise any reviewer's."""
    if approval := call.approvals.filter(round=call.round).first():
        return approval.seats
    granted = latest(events_of(call.tenant_id, call.id)).get("grants") or {}
    rules = [rule for rule in catalog_by_id(call.catalog_id).config.rules if rule.name in granted]
    return quorum.seats_for([Hold.of("rule", rule.name, "", rule) for rule in rules], {}) or [quorum.Seat()]


@transaction.atomic
def settle(user: User, call_id: str, *, happened: bool, note: str = "") -> Call:
    call = _unknown_write(user, call_id)
    if len(note) > 4000:
        raise Refusal("A note may have 4000 characters.")
    note = redactor_for(Job.as_decided(call)).text(sanitize(note.strip()))
    outcome, marks = HAPPENED if happened else DID_NOT_HAPPEN, Custody.of(user).for_the_record
    calls.settle(call, outcome, actor=user.actor, user=user.name, note=note, **marks)
    return call


@transaction.atomic
def look_again(user: User, call_id: str) -> None:
    """Ask a worker for a fresh inspection. It arrives in the call's `second_look`."""
    call = _unknown_write(user, call_id)
    if not call.inspection or call.inspection.get("by_client"):
        raise Refusal("This tool has no inspection, so check with the upstream itself.")
    calls.look_again(call)


def _unknown_write(user: User, call_id: str) -> Call:
    call = calls.lock(access.access_call(user, call_id).id)
    if reason := why_cannot_settle(user, call):
        raise Forbidden(reason)
    if call.status != Status.UNKNOWN:
        raise Outdated(f"This call's outcome is not in doubt: it is {call.status}.")
    return call
