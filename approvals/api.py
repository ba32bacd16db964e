"""The reviewers' routes, for user tokens."""

from decimal import Decimal
from functools import partial
from typing import Annotated, Any

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import Field, StrictBool

from accounts.interventions import Custody
from accounts.models import User, UserToken
from approvals import access, actions, granting, rows, settling
from approvals.edits import outcome_of_edit
from approvals.masking import has_revealed, must_reveal, revealed, shown_to
from approvals.plans import voting
from approvals.plans.access import access_plan, is_plan_id
from approvals.plans.answers import PlanItem, plan_item
from approvals.review import Review
from dispatch.api.answers import review_url
from dispatch.api.requests import Body
from dispatch.api.responses import Described, respond
from dispatch.models import Approval, Plan
from dispatch.policy import quorum
from dispatch.policy.effect import Effect
from dispatch.policy.endings import Status
from dispatch.values.rows import unpack, window
from dispatch.values.strict import sanitize
from secondkey_common.errors import Forbidden, Refusal

DESCRIPTION = """
Any reviewer's or admin's token may read. Each `POST` needs the reviewer role, and a token made with
`--can-vote` or at `/accounts/`. Where the tenant [requires a second
factor](../guides/identity.md#second-factors), the token must have been made at `/accounts/` after passing it.

A vote gets 409 if its digest is not the open one, and 403, with the reason, if this user may not vote. You
can use a plan's id in place of a call's in `GET /approvals/{call}`, `/approve`, `/reject` and `/reveal`.
"""
router = Router(tags=["Approvals"])


class Approve(Body):
    """The body of `POST /approvals/{call}/approve`.

    The API has the same conditions as the review page:

    | The item has | To approve |
    |---|---|
    | `must_reveal: true` | First call `/reveal`, as the same user and in the same round. |
    | `comment` in `requires` | Send a `comment`. |
    | `confirmation` in `requires` | Send a `confirmation`. |
    | `recent_sign_in` in `requires` | Use a token made at `/accounts/`, within 5 minutes of signing in. |
    """

    digest: str
    """The `digest` of the item that you reviewed."""
    comment: str | None = None
    """The reviewer's comment."""
    confirmation: str | None = None
    """The tool's name. For a plan, send its item's `confirmation`."""
    grant: StrictBool = False
    """Also give a [grant](../concepts/policy.md#grants)."""
    ceiling: Decimal | None = Field(None, ge=0, lt=10**40, decimal_places=20)
    """The grant's ceiling, in the argument's own units. By default it is the call's amount."""
    cover_waiting: StrictBool = False
    """With `grant`: also approve the waiting calls that it covers."""
    exclude: list[str] = []
    """For a plan: the ids of calls to reject. If one cannot be rejected, no vote is cast."""


class Reject(Body):
    digest: str
    reason: str | None = None


class Edit(Body):
    digest: str
    arguments: dict[str, Any]


class Settle(Body):
    happened: StrictBool
    note: str | None = None


class Item(Described):
    """A round of a call's review. These are its main fields."""

    call: str
    """The call's id."""
    plan: str | None
    """The id of its plan, or null."""
    status: str
    """The call's status."""
    url: str
    """Its review page."""
    tool: str
    """The tool's name."""
    digest: str
    """The hash that a vote binds. Send it with your vote."""
    round: int
    """The number of this round."""
    binding: str
    """How the approval is tied to what runs: `arguments`, `rechecked` or `atomic`."""
    arguments: dict[str, Any] | None
    """The arguments that will run."""
    preview: dict[str, Any] | None
    """What the inspection found that the call would change."""
    request: dict[str, Any] | None
    """The request that the tool would send."""
    masked: bool
    """Some values are hidden by `redact`."""
    must_reveal: bool
    """Part of what will run is masked, so you must reveal it before you approve."""
    requires: list[str]
    """What an approval needs beside its digest."""
    holds: list[dict[str, Any]]
    """The holds that are on it."""
    votes: list[dict[str, Any]]
    """The votes so far. Each has its
    [`marks`](../guides/accounts.md#when-someone-else-could-hold-an-account)."""
    needed: int
    """How many approvals it needs in all."""
    notice: str | None
    """Why the latest edit was refused, or null."""


class Page(Described):
    items: list[Item]
    next: str | None


class Rows(Described):
    digest: str
    items: list[dict[str, Any]]
    next: str | None


@router.get("", response=Page)
def list_approvals(
    request: HttpRequest,
    cursor: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> HttpResponse:
    """Lists what is waiting for votes, oldest first. Pass `next` back as `cursor`."""
    user = _user(request)
    found = list(access.open_approvals(user).filter(id__gt=cursor)[: limit + 1])
    following = str(found[limit - 1].id) if len(found) > limit else None
    return respond({"items": [_item(user, approval) for approval in found[:limit]], "next": following})


@router.get("/{call}", response=Item | PlanItem)
def get_approval(request: HttpRequest, call: str) -> HttpResponse:
    """Gives the item of the call's latest round."""
    user = _user(request)
    if is_plan_id(call):
        return _with_plan(user, access_plan(user, call))
    return respond(_item(user, access.access_approval(user, call)))


@router.get("/{call}/rows", response=Rows)
def list_rows(
    request: HttpRequest,
    call: str,
    cursor: Annotated[int, Query(ge=0, lt=2**63)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 1000,
) -> HttpResponse:
    """Lists every row that a [SQL write](sql-tools.md#what-is-shown-and-kept) would change, up to 1,000 at a
    time. Each of `items` has `table`, `before` and `after`."""
    user = _user(request)
    review = Review(user, access.access_approval(user, call))
    tables = unpack(review.shown.rows) if review.approval.shown and review.shown.rows else []
    items = [
        {
            "table": table.label,
            "before": before and table.named(before),
            "after": after and table.named(after),
        }
        for table in window(tables, cursor, limit)
        for before, after in rows.masked(table, review.redactor_of_rows).rows
    ]
    following = str(cursor + limit) if cursor + limit < sum(len(table.rows) for table in tables) else None
    return respond({"digest": review.approval.digest, "items": sanitize(items), "next": following})


@router.post("/{call}/approve", response=Item | PlanItem)
def approve(request: HttpRequest, call: str, body: Approve) -> HttpResponse:
    """Votes for it. An unmet condition gives 422, or 403 if it is `recent_sign_in`."""
    user = _voter(request)
    if (body.ceiling is not None or body.cover_waiting) and not body.grant:
        raise Refusal("`ceiling` and `cover_waiting` are for an approval with `grant`.")
    vote: dict[str, Any] = {
        "digest": body.digest,
        "comment": body.comment or "",
        "confirmation": body.confirmation or "",
    }
    if is_plan_id(call):
        if body.grant:
            raise Refusal("A grant comes with the approval of one call, and not of a plan.")
        return _with_plan(user, voting.approve(user, call, exclude=body.exclude, **vote))
    if body.exclude:
        raise Refusal("`exclude` is for the approval of a plan, and this is one call.")
    if body.grant:
        terms = {"most": body.ceiling, "cover_waiting": body.cover_waiting}
        return respond(_item(user, granting.approve_and_grant(user, call, **vote | terms)))
    return respond(_item(user, actions.approve(user, call, **vote)))


@router.post("/{call}/reject", response=Item | PlanItem)
def reject(request: HttpRequest, call: str, body: Reject) -> HttpResponse:
    """Rejects it. The `reason` reaches the model."""
    user = _voter(request)
    if is_plan_id(call):
        return _with_plan(user, voting.reject(user, call, digest=body.digest, reason=body.reason or ""))
    return respond(_item(user, actions.reject(user, call, digest=body.digest, reason=body.reason or "")))


@router.post("/{call}/edit", response={200: Item, 202: dict[str, str]})
def edit(request: HttpRequest, call: str, body: Edit) -> HttpResponse:
    """Changes the arguments, which are checked again. The answer is the new round, or the same one with a
    `notice` if the inspection refuses the edit. If checking takes over 20 seconds it is 202, with only `call`
    and `status`. If you send a masked value back unchanged, the real value is kept."""
    user = _voter(request)
    actions.edit(user, call, digest=body.digest, arguments=body.arguments)
    if approval := outcome_of_edit(user, call):
        return respond(_item(user, approval))
    return respond({"call": call, "status": Status.QUEUED}, status=202)


@router.post("/{call}/reveal", response=Item | PlanItem)
def reveal(request: HttpRequest, call: str) -> HttpResponse:
    """Gives the item with its `redact` fields shown, when `masked` is true. It is recorded."""
    user = _voter(request)
    if is_plan_id(call):
        return respond(plan_item(user, voting.reveal(user, call), partial(_revealed_item, user)))
    return respond(_revealed_item(user, actions.reveal(user, call)))


@router.post("/{call}/settle", response=dict[str, str])
def settle(request: HttpRequest, call: str, body: Settle) -> HttpResponse:
    """Says whether an `unknown` write happened."""
    settled = settling.settle(_voter(request), call, happened=body.happened, note=body.note or "")
    return respond({"call": settled.id, "status": settled.status})


def _user(request: HttpRequest) -> User:
    token: UserToken = request.token  # type: ignore[attr-defined]
    token.user.custody = Custody(token.user, token.proof)
    return token.user


def _voter(request: HttpRequest) -> User:
    token: UserToken = request.token  # type: ignore[attr-defined]
    if not token.can_vote:
        raise Forbidden("This token can only read. Make one with: secondkey user token NAME --can-vote")
    return _user(request)


def _with_plan(user: User, plan: Plan) -> HttpResponse:
    return respond(plan_item(user, plan, partial(_item, user)))


def _revealed_item(user: User, approval: Approval) -> dict[str, Any]:
    item = _item(user, approval)
    if approval.state == Approval.State.OPEN and has_revealed(user, approval):
        return {**item, **_contents(revealed(approval)), "masked": False}
    return item


def _item(user: User, approval: Approval) -> dict[str, Any]:
    call = approval.call
    shown, masked = shown_to(user, approval) if approval.shown else (None, False)
    marks = access.marks_on_votes(approval)
    return {
        "call": call.id,
        "plan": approval.plan_id,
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
        "must_reveal": shown is not None
        and masked
        and access.is_for(user, approval)
        and must_reveal(user, approval, shown),
        "requires": sorted(quorum.requirements(approval.terms)),
        "untrusted": approval.untrusted,
        "unvouched": (call.facts or {}).get("unvouched", []),
        "notice": approval.notice,
        "holds": approval.holds,
        "needed": len(approval.seats),
        "votes": [
            {
                "user": vote.user.name,
                "approve": vote.approve,
                "comment": vote.comment,
                "at": vote.cast_at,
                "marks": marks.get(vote.user.name, []),
            }
            for vote in approval.votes.all()
        ],
        "expires_at": approval.expires_at,
    }


def _contents(shown: Effect | None) -> dict[str, Any]:
    names = ("arguments", "principal", "resource_id", "version", "resource", "preview", "request", "volatile")
    return {name: shown and getattr(shown, name) for name in (*names, "accounts")}
