"""What reviewers do to a held call. Each action names the digest that its reviewer was looking at."""

from datetime import datetime
from typing import Any

from django.db import transaction
from django.utils import timezone

from accounts.models import User
from accounts.sessions import RECENT
from approvals import access
from audit.errors import Forbidden, Outdated, Refusal
from audit.events import Kind
from dispatch import admission, endings, finishing, queue, quorum, transitions
from dispatch.catalog import current_catalog
from dispatch.digest import Shown
from dispatch.models import Approval, Call, Status, Vote
from dispatch.values.strict import StrictError, canonical, read_arguments, sanitize
from dispatch.work import Work

LONGEST_COMMENT = 4000


@transaction.atomic
def approve(
    user: User,
    call_id: str,
    *,
    digest: str,
    comment: str = "",
    confirmation: str = "",
    signed_in_at: datetime | None = None,
) -> Approval:
    approval = _open_round(user, call_id, digest)
    call, comment = approval.call, _tidy(comment)
    if access.has_approved(user, approval):
        raise Outdated("You have already approved this. Each reviewer has one vote.")
    met = {
        "comment": bool(comment),
        "confirmation": confirmation.strip() == access.confirmation_phrase(approval),
        "recent_sign_in": bool(signed_in_at and timezone.now() - signed_in_at < RECENT),
    }
    _check_requirements(approval, met)
    _vote(user, approval, approve=True, comment=comment, met=[name for name in met if met[name]])

    votes = quorum.tally(approval, call.run.principal_id)
    if votes.is_met:
        payload = {
            "round": approval.round,
            "digest": digest,
            "approvers": [each.name for each in votes.approvers],
        }
        _send_back(user, approval, Approval.State.APPROVED, Kind.CALL_APPROVED, payload)
    return approval


@transaction.atomic
def reject(user: User, call_id: str, *, digest: str, reason: str = "") -> Approval:
    """One rejection is final. The reason goes to the model as guidance."""
    approval = _open_round(user, call_id, digest)
    reason = _vote(user, approval, approve=False, comment=_tidy(reason), met=[])
    finishing.end(approval.call, endings.rejected(reason), actor=user.actor)
    approval.refresh_from_db(fields=["state", "decided_at"])
    return approval


@transaction.atomic
def edit(user: User, call_id: str, *, digest: str, arguments: Any) -> Approval:
    """Put other arguments through the whole path. They come back as a new round, with every earlier hold.

    If the inspection or policy refuses them, this round opens again with the reason in its `notice`.
    """
    approval = _open_round(user, call_id, digest)
    call, catalog = approval.call, current_catalog(user.tenant_id)
    if call.tool not in catalog.tools:
        raise Refusal("The tool is no longer in the catalog.")
    try:
        edited = canonical(read_arguments(arguments))
    except StrictError as error:
        raise Refusal(str(error)) from error
    if edited == call.arguments:
        raise Refusal("Nothing was changed.")
    call.arguments = edited
    work = Work(call, catalog, catalog.tools[call.tool])
    if refusal := admission.refusal(work):
        raise Refusal(refusal.message)
    payload = {"user": user.name, "arguments": work.redactor().value(work.variables["args"])}
    _send_back(user, approval, Approval.State.EDITING, Kind.CALL_EDITED, payload, arguments=edited)
    return approval


@transaction.atomic
def reveal(user: User, call_id: str) -> Shown:
    """Everything that will run, fields under `redact` included. Only for those who may vote, and recorded."""
    approval = access.access_approval(user, call_id)
    if reason := access.why_no_seat(user, approval):
        raise Forbidden(reason)
    if approval.state != Approval.State.OPEN:
        raise Outdated("This call is no longer waiting for votes.")
    transitions.note(
        approval.call, Kind.CALL_REVEALED, {"user": user.name, "round": approval.round}, actor=user.actor
    )
    return Shown.of(approval)


def _open_round(user: User, call_id: str, digest: str) -> Approval:
    """Lock the call, and refuse unless this user may decide exactly what is now open."""
    call = transitions.lock(access.held_call_id(user, call_id))
    approval = Approval.objects.get(call=call, round=call.round)
    approval.call = call
    if reason := access.why_no_seat(user, approval):
        raise Forbidden(reason)
    if call.status != Status.PENDING_APPROVAL:
        raise Outdated(f"This call is no longer waiting for votes: it is {call.status}.")
    if approval.expires_at <= timezone.now():
        raise Outdated("This approval has expired.")
    if digest != approval.digest:
        raise Outdated("This is not what is waiting now. Look at the call again.")
    return approval


def _check_requirements(approval: Approval, met: dict[str, bool]) -> None:
    missing = {name for name in quorum.requirements(approval) if not met[name]}
    if "recent_sign_in" in missing:
        raise Forbidden("This approval needs a sign-in within the last 5 minutes, in the browser.")
    if "confirmation" in missing:
        raise Refusal(f"Type {access.confirmation_phrase(approval)} to confirm this approval.")
    if "comment" in missing:
        raise Refusal("This approval needs a comment.")


def _vote(user: User, approval: Approval, *, approve: bool, comment: str, met: list[str]) -> str:
    """Returns the comment as the log and the model may see it."""
    cast = {"approve": approve, "comment": comment or None, "met": met, "cast_at": timezone.now()}
    Vote.objects.update_or_create(approval=approval, user=user, defaults=cast)
    told = comment and Work.as_started(approval.call).redactor().text(comment)
    payload = {
        "round": approval.round,
        "digest": approval.digest,
        "user": user.name,
        "approve": approve,
        "comment": told,
    }
    transitions.note(approval.call, Kind.CALL_VOTED, payload, actor=user.actor)
    return told


def _send_back(
    user: User, approval: Approval, state: str, kind: Kind, payload: dict[str, Any], **fields: Any
) -> None:
    call: Call = approval.call
    approval.state, approval.decided_at, approval.chase_at, approval.notice = (
        state,
        timezone.now(),
        None,
        None,
    )
    approval.save(update_fields=["state", "decided_at", "chase_at", "notice"])
    transitions.move(call, Status.QUEUED, kind, payload, actor=user.actor, due_at=queue.next_look(), **fields)
    queue.nudge(call.id)


def _tidy(comment: str) -> str:
    if len(comment) > LONGEST_COMMENT:
        raise Refusal(f"A comment may have {LONGEST_COMMENT} characters.")
    tidied: str = sanitize(comment.strip())
    return tidied
