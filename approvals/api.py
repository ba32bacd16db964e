"""The reviewers' routes, for user tokens."""

from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import BaseModel, StrictBool

from accounts.models import User, UserToken
from approvals import access, actions, granting, settling
from approvals.sight import shown_to
from audit.errors import Forbidden
from dispatch import quorum
from dispatch.answers import review_url
from dispatch.api.requests import Body
from dispatch.api.responses import respond
from dispatch.digest import Shown
from dispatch.models import Approval

router = Router(tags=["Approvals"])


class Approve(Body):
    digest: str
    comment: str | None = None
    confirmation: str | None = None
    grant: StrictBool = False


class Reject(Body):
    digest: str
    reason: str | None = None


class Edit(Body):
    digest: str
    arguments: dict[str, Any]


class Settle(Body):
    happened: StrictBool
    note: str | None = None


class Item(BaseModel):
    call: str
    status: str
    tool: str
    digest: str
    round: int
    binding: str
    arguments: dict[str, Any] | None
    preview: dict[str, Any] | None
    masked: bool
    holds: list[dict[str, Any]]
    votes: list[dict[str, Any]]
    needed: int


class Page(BaseModel):
    items: list[Item]
    next: str | None


@router.get("", response=Page)
def list_approvals(
    request: HttpRequest,
    cursor: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> HttpResponse:
    """What is waiting for votes, oldest first."""
    user = _user(request)
    found = list(access.open_approvals(user).filter(id__gt=cursor)[: limit + 1])
    following = str(found[limit - 1].id) if len(found) > limit else None
    return respond({"items": [_item(user, approval) for approval in found[:limit]], "next": following})


@router.get("/{call}", response=Item)
def get_approval(request: HttpRequest, call: str) -> HttpResponse:
    """The call's latest round."""
    user = _user(request)
    return respond(_item(user, access.access_approval(user, call)))


@router.post("/{call}/approve", response=Item)
def approve(request: HttpRequest, call: str, body: Approve) -> HttpResponse:
    """409 if that digest is not the open one; 403 if this user may not vote on it."""
    user, act = _voter(request), granting.approve_and_grant if body.grant else actions.approve
    vote: dict[str, Any] = {
        "digest": body.digest,
        "comment": body.comment or "",
        "confirmation": body.confirmation or "",
    }
    return respond(_item(user, act(user, call, **vote)))


@router.post("/{call}/reject", response=Item)
def reject(request: HttpRequest, call: str, body: Reject) -> HttpResponse:
    """The reason reaches the model."""
    user = _voter(request)
    return respond(_item(user, actions.reject(user, call, digest=body.digest, reason=body.reason or "")))


@router.post("/{call}/edit", response=Item)
def edit(request: HttpRequest, call: str, body: Edit) -> HttpResponse:
    """The edit is checked afresh, and comes back as a new round that needs its own votes."""
    user = _voter(request)
    return respond(_item(user, actions.edit(user, call, digest=body.digest, arguments=body.arguments)))


@router.post("/{call}/reveal", response=Item)
def reveal(request: HttpRequest, call: str) -> HttpResponse:
    """The same item with nothing masked. It is recorded."""
    user = _voter(request)
    shown = actions.reveal(user, call)
    return respond({**_item(user, access.access_approval(user, call)), **_contents(shown), "masked": False})


@router.post("/{call}/settle", response=dict[str, str])
def settle(request: HttpRequest, call: str, body: Settle) -> HttpResponse:
    """Say whether an `unknown` write happened."""
    settled = settling.settle(_voter(request), call, happened=body.happened, note=body.note or "")
    return respond({"call": settled.id, "status": settled.status})


def _user(request: HttpRequest) -> User:
    user: User = request.auth  # type: ignore[attr-defined]
    return user


def _voter(request: HttpRequest) -> User:
    token: UserToken = request.token  # type: ignore[attr-defined]
    if not token.can_vote:
        raise Forbidden("This token can only read. Make one with: secondkey user token NAME --can-vote")
    return token.user


def _item(user: User, approval: Approval) -> dict[str, Any]:
    call = approval.call
    shown, masked = shown_to(user, approval) if approval.shown else (None, False)
    return {
        "call": call.id,
        "status": call.status,
        "url": review_url(call),
        "tool": call.tool,
        "effect": call.effect,
        "agent": call.agent.name,
        "run": call.run.name,
        "digest": approval.digest,
        "round": approval.round,
        "cause": approval.cause,
        "binding": approval.binding,
        "confinement": approval.confinement,
        **_contents(shown),
        "masked": masked,
        "untrusted": approval.untrusted,
        "notice": approval.notice,
        "holds": approval.holds,
        "needed": len(quorum.seats_of(approval)),
        "votes": [
            {"user": vote.user.name, "approve": vote.approve, "comment": vote.comment, "at": vote.cast_at}
            for vote in approval.votes.all()
        ],
        "expires_at": approval.expires_at,
    }


def _contents(shown: Shown | None) -> dict[str, Any]:
    names = ("arguments", "principal", "resource_id", "version", "resource", "preview", "request")
    return {name: shown and getattr(shown, name) for name in names}
