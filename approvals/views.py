"""The queue and the review page."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from accounts.models import Role, User
from accounts.sessions import reauthenticate_url, second_factor_url, signed_in_recently
from accounts.signin.views import user_of
from approvals import access, actions, freshness, granting, queue
from approvals.edits import outcome_of_edit
from approvals.forms import ArgumentsForm
from approvals.plans import voting
from approvals.plans.access import is_plan_id
from approvals.plans.listing import PlanRow
from approvals.requests import came_from, text_in
from approvals.review import Review
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Approval, Grant
from dispatch.policy.budgets import hold_of
from dispatch.policy.holds import HIGH_IMPACT, Hold
from secondkey_common.errors import Forbidden, Outdated, Refusal
from secondkey_common.viewers import role_required

# An admin sees the desk; the actions let only reviewers vote.
desk = role_required(Role.REVIEWER, Role.ADMIN)


def desk_page(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    user = user_of(request)
    context["unknown_count"] = access.unknown_writes(user).count()
    context["grants"] = Grant.in_force().filter(run__tenant_id=user.tenant_id).order_by("expires_at")
    return render(request, template, context)


@desk
@require_safe
def queue_page(request: HttpRequest) -> HttpResponse:
    user, wanted, after = user_of(request), queue.Filter.read(request.GET), text_in(request.GET, "after")
    rows, later = queue.page(user, wanted, after)
    on_screen = {each for each in request.GET.getlist("shown") if each.isidentifier()}
    if gone := on_screen - {row.key for row in rows}:
        rows += queue.departed(user, gone)
    config = current_catalog(user.tenant_id).config
    holds = [Hold.of("rule", rule.name, "") for rule in config.rules if rule.then == "hold"] + [HIGH_IMPACT]
    holds += [hold_of(budget) for budget in config.budgets if budget.then == "hold"]
    choices = [(hold.name, hold.label) for hold in holds]
    return desk_page(request, "approvals/queue.html", rows=rows, later=later, filter=wanted, holds=choices)


@desk
@require_safe
def decided_page(request: HttpRequest) -> HttpResponse:
    wanted = queue.Filter.read(request.GET)
    rows = queue.decided(user_of(request), wanted)
    return desk_page(request, "approvals/decided.html", rows=rows, filter=wanted)


@dataclass(frozen=True)
class Trail:
    """A reviewer's way through the queue, carried in each address: the filter, and how many are done."""

    filter: queue.Filter
    done: int

    @classmethod
    def of(cls, request: HttpRequest) -> "Trail":
        done = text_in(request.GET, "done")[:5]
        return cls(queue.Filter.read(request.GET), int(done) if done.isdecimal() else 0)

    def query(self, **more: object) -> str:
        return self.filter.query(done=self.done, **more)


def _review(request: HttpRequest, call_id: str) -> Review:
    return Review(user_of(request), access.access_approval(user_of(request), call_id))


@desk
@require_safe
def review_page(request: HttpRequest, call_id: str) -> HttpResponse:
    # A page that reloads for a new round does not check again, or two open pages could keep each other busy.
    if not ("Secondkey-Refresh" in request.headers or "checked" in request.GET):
        freshness.check(user_of(request), access.access_approval(user_of(request), call_id))
    return _show(request, call_id)


def _show(request: HttpRequest, call_id: str, refusal: Refusal | None = None) -> HttpResponse:
    review, trail = _review(request, call_id), Trail.of(request)
    if review.approval.shown is None:  # erased
        return redirect(f"/calls/{call_id}")
    must_confirm = "recent_sign_in" in review.requirements and not signed_in_recently(request)
    address = f"/approvals/{call_id}{trail.query()}"
    context = {
        "review": review,
        "approval": review.approval,
        "call": review.call,
        "glance": review.glance,
        "rows": review.page_of_rows(request.GET.get("page", "")),
        "refusal": refusal,
        "confirm_url": must_confirm and reauthenticate_url(address),
        "second_factor_url": review.needs_factor and second_factor_url(address),
        "place": queue.place_of(review.user, review.approval, trail.filter),
        "trail": trail,
        "decided": last_decided(request),
    }
    return render(request, "approvals/review.html", context, status=refusal.status if refusal else 200)


def last_decided(request: HttpRequest) -> queue.Row | PlanRow | None:
    return next(iter(queue.departed(user_of(request), {text_in(request.GET, "decided")})), None)


def _act(request: HttpRequest, call_id: str, action: Callable[..., object], **given: Any) -> HttpResponse:
    """A refusal is shown on the review page, with what was typed still there."""
    try:
        action(user_of(request), call_id, **given)
    except Refusal as refusal:
        return _show(request, call_id, refusal)
    return redirect(f"/approvals/{call_id}{Trail.of(request).query(checked=1)}")


def _vote(request: HttpRequest, call_id: str, action: Callable[..., Approval], **given: Any) -> HttpResponse:
    try:
        approval = action(user_of(request), call_id, **given)
    except Refusal as refusal:
        return _show(request, call_id, refusal)
    return onward(request, call_id, approval)


def onward(request: HttpRequest, key: str, approval: Approval) -> HttpResponse:
    """A vote leads to the next call or plan that is this reviewer's. With none, it stays for the outcome."""
    trail = Trail.of(request)
    place = queue.place_of(user_of(request), approval, trail.filter)
    trail = replace(trail, done=trail.done + (place.number is None))
    query = trail.query(decided=key, checked=not place.next_to_decide and 1)
    return redirect(f"/approvals/{place.next_to_decide or key}{query}")


def posted(request: HttpRequest, *names: str) -> dict[str, Any]:
    return {name: request.POST.get(name, "").replace("\r\n", "\n") for name in names}


@desk
@require_POST
def approve(request: HttpRequest, call_id: str) -> HttpResponse:
    action = partial(_approve_and_grant, request.POST) if "grant" in request.POST else actions.approve
    vote = posted(request, "digest", "comment", "confirmation")
    return _vote(request, call_id, action, **vote)


def _approve_and_grant(form: QueryDict, user: User, call_id: str, **vote: Any) -> Approval:
    limit, typed = Review(user, access.access_approval(user, call_id)).grant_limit, form.get("ceiling", "")
    most = limit.read(typed) if limit and typed.strip() else None
    return granting.approve_and_grant(user, call_id, most=most, cover_waiting="cover" in form, **vote)


@desk
@require_POST
def reject(request: HttpRequest, call_id: str) -> HttpResponse:
    return _vote(request, call_id, actions.reject, **posted(request, "digest", "reason"))


@desk
@require_POST
def reveal(request: HttpRequest, call_id: str) -> HttpResponse:
    return _act(request, call_id, actions.reveal)


@desk
@require_POST
def preview_again(request: HttpRequest, call_id: str) -> HttpResponse:
    return _act(request, call_id, freshness.preview_again)


@desk
@require_POST
def reject_many(request: HttpRequest) -> HttpResponse:
    """Each is rejected on its own, so one that has changed does not spare the rest."""
    chosen, done, refusals = request.POST.getlist("chosen"), Counter[str](), []
    for each in chosen:
        key, _, digest = each.partition(":")
        reject_one = voting.reject if is_plan_id(key) else actions.reject
        try:
            reject_one(user_of(request), key, digest=digest, **posted(request, "reason"))
        except Refusal as refusal:
            refusals.append(str(refusal))
        else:
            done["plan" if is_plan_id(key) else "call"] += 1
    if done:
        counts = (f"{count} {noun}{pluralize(count)}" for noun, count in done.items())
        messages.success(request, f"Rejected {' and '.join(counts)}.")
    if refusals:
        messages.error(request, f"{len(refusals)} could not be rejected. {' '.join(dict.fromkeys(refusals))}")
    return redirect(came_from(request, "/approvals/"))


@desk
@require_http_methods(["GET", "POST"])
def edit(request: HttpRequest, call_id: str) -> HttpResponse:
    review = _review(request, call_id)
    if review.no_seat:
        raise Forbidden(review.no_seat)
    # The form's fields are numbered after one round's arguments, and mean nothing in another.
    if not review.is_open or request.POST.get("digest", review.approval.digest) != review.approval.digest:
        return _show(request, call_id, Outdated("This call has moved on, so it was not edited."))
    tool = current_catalog(review.user.tenant_id).tools.get(review.call.tool)
    form = ArgumentsForm(
        request.POST or None,
        schema=tool.input.document if tool else {},
        arguments=review.approval.effect.arguments,
        masked=review.shown.arguments,
    )
    trail = Trail.of(request)
    if form.is_valid() and tool:
        form.check_against(tool.input)
    if form.is_valid():
        try:
            actions.edit(review.user, call_id, arguments=form.arguments, **posted(request, "digest"))
        except Refusal as refusal:
            form.refuse(str(refusal))
        else:
            latest = outcome_of_edit(review.user, call_id)
            if not (latest and latest.notice and latest.digest == review.approval.digest):
                return redirect(f"/approvals/{call_id}{trail.query(checked=1)}")
            form.refuse(latest.notice)
    context = {"form": form, "review": review, "call": review.call, "glance": review.glance, "trail": trail}
    return render(request, "approvals/edit.html", context, status=422 if form.errors else 200)


@desk
@require_safe
def grants_page(request: HttpRequest) -> HttpResponse:
    return desk_page(request, "approvals/grants.html")


@desk
@require_POST
def revoke_grant(request: HttpRequest, grant_id: int) -> HttpResponse:
    granting.revoke_grant(user_of(request), grant_id)
    messages.success(request, "The grant is revoked. The next such call will be held.")
    return redirect(came_from(request, "/approvals/grants/"))
