"""What reviewers do to a held call. Each action names the digest that its reviewer was looking at."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from django.db import transaction
from django.utils import timezone

from accounts.interventions import Custody
from accounts.models import User
from approvals import access, masking
from approvals.summary import CallSummary
from audit.log import Serialized
from audit.proof.plans import Place
from dispatch import actions as calls
from dispatch import events
from dispatch.calls.evidence import redactor_for
from dispatch.calls.job import Job
from dispatch.calls.loading import freeze_on
from dispatch.catalog.in_force import current_catalog
from dispatch.models import REVIEWED_ALONE, Approval, Call, Vote
from dispatch.policy import quorum
from dispatch.policy.endings import Status
from dispatch.values.strict import StrictError, canonical, read_arguments, sanitize
from secondkey_common import plain_sql
from secondkey_common.errors import Forbidden, Outdated, Refusal

LONGEST_COMMENT = 4000


@dataclass(frozen=True)
class Ballot:
    """A vote that has been checked and is yet to be cast. Making one takes no lock."""

    vote: Vote
    voted: events.Voted
    approved: events.Approved | None = None  # if it fills the last seat

    @property
    def call(self) -> Call:
        return self.vote.approval.call


@transaction.atomic
def approve(
    user: User,
    call_id: str,
    *,
    digest: str,
    comment: str = "",
    confirmation: str = "",
    by_grant: bool = False,
) -> Approval:
    approval = _open_round(user, call_id, digest)
    refuse_if_frozen([approval.call])
    cast_for([ballot_for(user, approval, comment=comment, confirmation=confirmation, by_grant=by_grant)])
    approval.refresh_from_db(fields=["votes"])
    return approval


@transaction.atomic
def reject(user: User, call_id: str, *, digest: str, reason: str = "") -> Approval:
    """One rejection is final. The reason goes to the model as guidance."""
    approval = _open_round(user, call_id, digest)
    cast_against([ballot_against(user, approval, reason)])
    approval.refresh_from_db(fields=["state", "decided_at"])
    return approval


def refuse_if_frozen(held: Sequence[Call]) -> None:
    if any(freeze_on(*sort) for sort in {(c.tenant_id, c.agent.name, c.tool, c.effect) for c in held}):
        raise Outdated(
            "This call is frozen. It keeps waiting, and can be approved once the freeze is lifted."
        )


def ballot_for(
    user: User,
    approval: Approval,
    *,
    comment: str,
    confirmation: str,
    place: Place | None = None,
    by_grant: bool = False,
) -> Ballot:
    """The caller has found that the round is open and that this user has a say."""
    call, comment = approval.call, _tidy(comment)
    if access.has_approved(user, approval):
        raise Outdated("You have already approved this. Each reviewer has one vote.")
    if masking.must_reveal(user, approval, masking.shown_to(user, approval)[0]):
        raise Refusal(
            "Reveal the redacted fields before you approve: on the review page, "
            f"or with POST /api/v1/approvals/{call.id}/reveal."
        )
    met = {
        "comment": bool(comment),
        "confirmation": confirmation.strip() == access.confirmation_phrase(approval),
        "recent_sign_in": Custody.of(user).proof.is_recent,
        REVIEWED_ALONE: not (place or by_grant),
    }
    _check_requirements(approval, met)
    vote = Vote(approval=approval, user=user, approve=True, comment=comment or None)
    vote.met = [name for name in met if met[name]]
    votes = [*(each for each in approval.votes.all() if each.user_id != user.id), vote]
    tally = quorum.tally(approval.terms, approval.escalated_to, votes, call.run.principal_id)
    approved: events.Approved = {
        "round": approval.round,
        "digest": approval.digest,
        "approvers": [each.name for each in tally.approvers],
    }
    return Ballot(vote, _voted(vote, place), approved if tally.is_met else None)


def ballot_against(user: User, approval: Approval, reason: str, place: Place | None = None) -> Ballot:
    vote = Vote(approval=approval, user=user, approve=False, comment=_tidy(reason) or None)
    return Ballot(vote, _voted(vote, place))


def cast_for(ballots: Sequence[Ballot]) -> None:
    """One user's, in the calls' order. The caller holds their run's lock, and the rounds are unchanged."""
    _store(ballots)
    queued: set[str] = set()
    for ballot in ballots:
        if ballot.approved:
            _leave_review(ballot.vote.approval, Approval.State.APPROVED)
            calls.send_on(ballot.call, ballot.approved, actor=ballot.vote.user.actor, behind=queued)
            queued.add(ballot.call.id)


def cast_against(ballots: Sequence[Ballot]) -> None:
    """As `cast_for`."""
    if ballots:
        _store(ballots)
        reasons = [(ballot.call, ballot.voted["comment"]) for ballot in ballots]
        calls.reject(reasons, actor=ballots[0].vote.user.actor)


@transaction.atomic
def edit(user: User, call_id: str, *, digest: str, arguments: Any) -> Approval:
    """Put other arguments through the whole path. They come back as a new round, with every earlier hold.

    If the inspection or policy refuses them, this round opens again with the reason in its `notice`.
    """
    approval = _open_round(user, call_id, digest)
    call, catalog = approval.call, current_catalog(user.tenant_id)
    if call.tool not in catalog.tools:
        raise Refusal("The tool is no longer in the catalog.")
    if not CallSummary(call).is_editable:
        raise Refusal("Its agent can run only what it proposed. Reject it, and say what to do instead.")
    masked, whole = masking.shown_to(user, approval)[0].arguments, approval.effect.arguments
    try:
        edited = canonical(read_arguments(masking.unmasked(read_arguments(arguments), masked, whole)))
    except StrictError as error:
        raise Refusal(str(error)) from error
    if edited == call.arguments:
        raise Refusal("Nothing was changed.")
    call.arguments = edited
    job = Job.of(call, catalog.tools[call.tool])
    calls.check_edit(job)
    logged = redactor_for(job).value(job.facts.args)
    payload: events.Edited = {"user": user.name, "arguments": logged, **Custody.of(user).for_the_record}
    _leave_review(approval, Approval.State.EDITING)
    calls.requeue(call, events.EDITED, payload, actor=user.actor, arguments=edited)
    return approval


@transaction.atomic
def reveal(user: User, call_id: str) -> Approval:
    """Record that this user, who may vote, is shown the open round with its `redact` fields."""
    approval = _latest_round(user, call_id)
    if approval.state != Approval.State.OPEN:
        raise Outdated("This call is no longer waiting for votes.")
    calls.note(
        approval.call,
        events.REVEALED,
        events.Revealed(user=user.name, round=approval.round),
        actor=user.actor,
    )
    return approval


def _latest_round(user: User, call_id: str) -> Approval:
    """Lock the call, and refuse unless this user has a say in it."""
    call = calls.lock(access.held_call_id(user, call_id))
    approval = Approval.objects.get(call=call, round=call.round)
    approval.call = call
    if reason := access.why_cannot_vote(user, approval):
        raise Forbidden(reason)
    return approval


def _open_round(user: User, call_id: str, digest: str) -> Approval:
    """Also refuse unless the digest is that of what is now open."""
    approval = _latest_round(user, call_id)
    call = approval.call
    if call.status != Status.PENDING_APPROVAL:
        raise Outdated(f"This call is no longer waiting for votes: it is {call.status}.")
    if approval.expires_at <= timezone.now():
        raise Outdated("This approval has expired.")
    if digest != approval.digest:
        raise Outdated("This is not what is waiting now. Look at the call again.")
    return approval


def _check_requirements(approval: Approval, met: dict[str, bool]) -> None:
    missing = {name for name in quorum.requirements(approval.terms) if not met[name]}
    if "recent_sign_in" in missing:
        raise Forbidden(
            "This approval needs a sign-in within the last 5 minutes. "
            "For the API, sign in and make a new token on your account's page."
        )
    if "confirmation" in missing:
        raise Refusal(f"Type {access.confirmation_phrase(approval)} to confirm this approval.")
    if "comment" in missing:
        raise Refusal("This approval needs a comment.")


def _voted(vote: Vote, place: Place | None) -> events.Voted:
    """With the comment as the log and the model may see it."""
    approval = vote.approval
    return {
        "round": approval.round,
        "digest": approval.digest,
        "user": vote.user.name,
        "approve": vote.approve,
        "comment": redactor_for(Job.as_decided(approval.call)).text(vote.comment) if vote.comment else "",
        "plan": place and cast(Place, Serialized(dict(place))),
        **Custody.of(vote.user).for_the_record,
    }


def _store(ballots: Sequence[Ballot]) -> None:
    Vote.objects.bulk_create(
        [ballot.vote for ballot in ballots],
        update_conflicts=True,
        unique_fields=["approval", "user"],
        update_fields=["approve", "comment", "met", "cast_at"],
    )
    for ballot in ballots:
        calls.note(ballot.call, events.VOTED, ballot.voted, actor=ballot.vote.user.actor)


def _leave_review(approval: Approval, state: Approval.State) -> None:
    fields = {"state": state.value, "decided_at": timezone.now(), "chase_at": None, "notice": None}
    plain_sql.update(Approval, {"id": approval.id}, **fields)
    vars(approval).update(fields)


def _tidy(comment: str) -> str:
    if len(comment) > LONGEST_COMMENT:
        raise Refusal(f"A comment may have {LONGEST_COMMENT} characters.")
    tidied: str = sanitize(comment.strip())
    return tidied
