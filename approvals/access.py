"""Loading approvals for a user, and saying what that user may do about them."""

from django.db.models import F, QuerySet

from accounts.interventions import Custody
from accounts.models import Role, User
from audit.events import Kind
from audit.trace import events_of
from dispatch.models import Approval, Call
from dispatch.policy import quorum
from dispatch.policy.endings import Status
from dispatch.policy.holds import Hold
from secondkey_common.errors import NotFound

NEVER_HELD = "No call with that id has been held for approval."
NEEDS_SECOND_FACTOR = (
    "Voting here needs a second factor. Give yours in the browser. "
    "For the API, then make a token on your account's page."
)


def approvals_of(user: User) -> QuerySet[Approval]:
    approvals = Approval.objects.filter(tenant_id=user.tenant_id)
    return approvals.select_related("call__run", "call__agent").prefetch_related("votes__user")


def open_approvals(user: User) -> QuerySet[Approval]:
    """Oldest first."""
    return approvals_of(user).filter(state=Approval.State.OPEN).order_by("id")


def access_approval(user: User, call_id: str) -> Approval:
    """The call's latest round, in whatever state."""
    latest = approvals_of(user).filter(call_id=call_id.replace("\0", "?"), round=F("call__round")).first()
    if latest is None:
        raise NotFound(NEVER_HELD)
    return latest


def held_call_id(user: User, call_id: str) -> str:
    """The same check as `access_approval`, for a caller that will load the call under a lock."""
    if "\0" in call_id or not Approval.objects.filter(tenant_id=user.tenant_id, call_id=call_id).exists():
        raise NotFound(NEVER_HELD)
    return call_id


def access_call(user: User, call_id: str) -> Call:
    calls = Call.objects.filter(tenant_id=user.tenant_id).select_related("run", "agent")
    if call := calls.filter(id=call_id.replace("\0", "?")).first():
        return call
    raise NotFound("There is no such call.")


def unknown_writes(user: User) -> QuerySet[Call]:
    calls = Call.objects.filter(tenant_id=user.tenant_id, status=Status.UNKNOWN)
    return calls.select_related("run", "agent").order_by("id")


def why_no_seat(user: User, approval: Approval) -> str:
    """Why this user has no say in the call, or nothing if they have."""
    principal_id, seats = approval.call.run.principal_id, approval.seats
    if any(seat.admits(user, principal_id) for seat in seats):
        return Custody.of(user).why_barred(principal_id, approval.call.created_at)
    if not user.has_role(Role.REVIEWER):
        return "Only users with the reviewer role can vote."
    if user.is_principal(principal_id):
        return "This call was made on your behalf, so someone else must decide it."
    return f"This needs approval from {' and '.join(dict.fromkeys(seat.label for seat in seats))}."


def why_cannot_vote(user: User, approval: Approval) -> str:
    return why_no_seat(user, approval) or why_unproven(user)


def why_unproven(user: User) -> str:
    return NEEDS_SECOND_FACTOR if Custody.of(user).lacks_second_factor else ""


def has_approved(user: User, approval: Approval) -> bool:
    return any(
        vote.user_id == user.id and quorum.counts(vote, approval.terms) for vote in approval.votes.all()
    )


def marks_on_votes(approval: Approval) -> dict[str, list[dict[str, str]]]:
    """By each voter's name, the marks that the log has for their latest vote in this round."""
    events = events_of(approval.tenant_id, approval.call_id) if approval.votes.all() else []
    votes = [event["payload"] for event in events if event["kind"] == Kind.CALL_VOTED]
    return {vote["user"]: vote.get("marks", []) for vote in votes if vote.get("round") == approval.round}


def is_for(user: User, approval: Approval) -> bool:
    """Whether it is this user's to decide now."""
    is_open = approval.state == Approval.State.OPEN
    return is_open and not why_no_seat(user, approval) and not has_approved(user, approval)


def grantable_holds(user: User, approval: Approval) -> list[Hold]:
    """The rules that this user could let the tool through, for the rest of a short while."""
    principal_id = approval.call.run.principal_id
    return [
        hold
        for hold in approval.terms
        if hold.grantable and hold.kind == "rule" and quorum.can_satisfy_alone(user, hold, principal_id)
    ]


def confirmation_phrase(approval: Approval) -> str:
    """What a reviewer types when a hold requires a confirmation."""
    return approval.call.tool
