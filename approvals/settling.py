"""A person's word on a write whose outcome is unknown."""

from django.db import transaction

from accounts.models import Role, User
from approvals import access
from audit.errors import Forbidden, Outdated, Refusal
from dispatch import finishing, queue, transitions
from dispatch.endings import Ending
from dispatch.models import Call, Status
from dispatch.results import Result
from dispatch.values.strict import sanitize
from dispatch.work import Work

HAPPENED = Result("A person checked, and this call did take effect. Its result was lost. Do not repeat it.")
DID_NOT_HAPPEN = Ending(
    Status.FAILED, "tool", "did_not_happen", "A person checked, and this call had no effect."
)


def why_cannot_settle(user: User, call: Call) -> str:
    if not user.has_role(Role.REVIEWER):
        return "Only users with the reviewer role can settle a write."
    if user.is_principal(call.run.principal_id):
        return "This call was made on your behalf, so someone else must settle it."
    return ""


@transaction.atomic
def settle(user: User, call_id: str, *, happened: bool, note: str = "") -> Call:
    call = _unknown_write(user, call_id)
    if len(note) > 4000:
        raise Refusal("A note may have 4000 characters.")
    note = Work.as_started(call).redactor().text(sanitize(note.strip()))
    finishing.settle(
        call, HAPPENED if happened else DID_NOT_HAPPEN, actor=user.actor, user=user.name, note=note
    )
    return call


@transaction.atomic
def look_again(user: User, call_id: str) -> None:
    """Ask a worker for a fresh inspection. It arrives in the call's `second_look`."""
    call = _unknown_write(user, call_id)
    if not call.inspection:
        raise Refusal("This tool has no inspection, so check with the upstream itself.")
    transitions.update(call, second_look=None)
    queue.ask_for_second_look(call.id)


def _unknown_write(user: User, call_id: str) -> Call:
    call = transitions.lock(access.access_call(user, call_id).id)
    if reason := why_cannot_settle(user, call):
        raise Forbidden(reason)
    if call.status != Status.UNKNOWN:
        raise Outdated(f"This call's outcome is not in doubt: it is {call.status}.")
    return call
