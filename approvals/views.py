"""The queue and the review page."""

from collections.abc import Callable
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from accounts.models import Role
from accounts.sessions import reauthenticate_url, signed_in_at, signed_in_recently
from accounts.signin.views import user_of
from approvals import access, actions, granting, queue
from approvals.forms import ArgumentsForm
from approvals.glance import hold_label
from approvals.requests import came_from, text_in
from approvals.review import Review
from audit.errors import Forbidden, Outdated, Refusal
from audit.viewers import role_required
from dispatch import grants
from dispatch.catalog import current_catalog
from dispatch.digest import Shown
from dispatch.policy import HIGH_IMPACT

# An admin sees the desk; the actions let only reviewers vote.
desk = role_required(Role.REVIEWER, Role.ADMIN)


def desk_page(request: HttpRequest, template: str, **context: Any) -> HttpResponse:
    user = user_of(request)
    context["unknown_count"] = access.unknown_writes(user).count()
    context["grants"] = grants.in_force().filter(run__tenant_id=user.tenant_id).order_by("expires_at")
    return render(request, template, context)


@desk
@require_safe
def queue_page(request: HttpRequest) -> HttpResponse:
    user, wanted, after = user_of(request), queue.Filter.read(request.GET), text_in(request.GET, "after")
    rows, later = queue.page(user, wanted, int(after[:18]) if after.isdecimal() else 0)
    on_screen = {each for each in request.GET.getlist("shown") if each.isidentifier()}
    if gone := on_screen - {row.approval.call_id for row in rows}:
        rows += queue.departed(user, gone)
    config = current_catalog(user.tenant_id).config
    holds = [rule.name for rule in config.rules if rule.then == "hold"] + [HIGH_IMPACT.name]
    holds += [f"budget:{budget.name}" for budget in config.budgets if budget.then == "hold"]
    choices = [(name, hold_label(name)) for name in holds]
    return desk_page(request, "approvals/queue.html", rows=rows, later=later, filter=wanted, holds=choices)


def _review(request: HttpRequest, call_id: str) -> Review:
    return Review(user_of(request), access.access_approval(user_of(request), call_id))


@desk
@require_safe
def review_page(request: HttpRequest, call_id: str) -> HttpResponse:
    return _show(request, call_id)


def _show(request: HttpRequest, call_id: str, refusal: Refusal | None = None) -> HttpResponse:
    review = _review(request, call_id)
    if review.approval.shown is None:  # erased
        return redirect(f"/calls/{call_id}")
    must_confirm = "recent_sign_in" in review.requirements and not signed_in_recently(request)
    context = {
        "review": review,
        "approval": review.approval,
        "call": review.call,
        "glance": review.glance,
        "refusal": refusal,
        "confirm_url": must_confirm and reauthenticate_url(f"/approvals/{call_id}"),
        "neighbours": queue.neighbours(review.user, review.approval),
    }
    return render(request, "approvals/review.html", context, status=refusal.status if refusal else 200)


def _act(request: HttpRequest, call_id: str, action: Callable[..., object], **given: Any) -> HttpResponse:
    """A refusal is shown on the review page, with what was typed still there."""
    try:
        action(user_of(request), call_id, **given)
    except Refusal as refusal:
        return _show(request, call_id, refusal)
    return redirect(f"/approvals/{call_id}")


def _posted(request: HttpRequest, *names: str) -> dict[str, Any]:
    return {name: request.POST.get(name, "").replace("\r\n", "\n") for name in names}


@desk
@require_POST
def approve(request: HttpRequest, call_id: str) -> HttpResponse:
    review = _review(request, call_id)
    if review.may_approve and review.must_reveal:
        return _show(request, call_id, Refusal("Reveal the redacted fields before you approve."))
    action = granting.approve_and_grant if "grant" in request.POST else actions.approve
    vote = _posted(request, "digest", "comment", "confirmation")
    return _act(request, call_id, action, signed_in_at=signed_in_at(request), **vote)


@desk
@require_POST
def reject(request: HttpRequest, call_id: str) -> HttpResponse:
    return _act(request, call_id, actions.reject, **_posted(request, "digest", "reason"))


@desk
@require_POST
def reveal(request: HttpRequest, call_id: str) -> HttpResponse:
    return _act(request, call_id, actions.reveal)


@desk
@require_POST
def reject_many(request: HttpRequest) -> HttpResponse:
    """Each is rejected on its own, so one that has changed does not spare the rest."""
    chosen, refusals = request.POST.getlist("chosen"), []
    for each in chosen:
        call_id, _, digest = each.partition(":")
        try:
            actions.reject(user_of(request), call_id, digest=digest, **_posted(request, "reason"))
        except Refusal as refusal:
            refusals.append(str(refusal))
    if done := len(chosen) - len(refusals):
        messages.success(request, f"Rejected {done} call{pluralize(done)}.")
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
        arguments=Shown.of(review.approval).arguments,
        masked=review.shown.arguments,
    )
    if form.is_valid():
        try:
            actions.edit(review.user, call_id, arguments=form.arguments, **_posted(request, "digest"))
        except Refusal as refusal:
            form.add_error(None, str(refusal))
        else:
            return redirect(f"/approvals/{call_id}")
    context = {"form": form, "review": review, "call": review.call, "glance": review.glance}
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
