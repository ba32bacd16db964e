"""A plan's page. Each address has the plan's id without its prefix."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from accounts.sessions import reauthenticate_url, second_factor_url, signed_in_recently
from accounts.signin.views import user_of
from approvals import queue
from approvals.plans import voting
from approvals.plans.access import access_plan
from approvals.plans.page import Page
from approvals.views import Trail, desk, last_decided, onward, posted
from dispatch.models import Approval, Call, Plan
from secondkey_common.errors import Refusal


@desk
@require_safe
def plan_page(request: HttpRequest, id: str) -> HttpResponse:
    # A turn's writes are listed as a plan while they are looked at, and may turn out to be one held call.
    alone = Call.objects.filter(tenant_id=user_of(request).tenant_id, plan=f"plan_{id}", round__gt=0)
    if call := alone.filter(plan__digest="", plan__looking_at="").order_by("id").only("id").first():
        return redirect(f"/approvals/{call.id}{Trail.of(request).query()}")
    return _show(request, f"plan_{id}")


@desk
@require_safe
def standing(request: HttpRequest, id: str) -> HttpResponse:
    """What moves while the page is open, which costs far less than the page."""
    context = _standing(access_plan(user_of(request), f"plan_{id}"))
    return render(request, "plans/standing.html", context)


@desk
@require_POST
def approve(request: HttpRequest, id: str) -> HttpResponse:
    rows = {name: set(request.POST.get(name, "").split()) for name in ("exclude", "only")}
    return _act(request, id, voting.approve, **rows, **posted(request, "digest", "comment", "confirmation"))


@desk
@require_POST
def reject(request: HttpRequest, id: str) -> HttpResponse:
    return _act(request, id, voting.reject, **posted(request, "digest", "reason"))


@desk
@require_POST
def reveal(request: HttpRequest, id: str) -> HttpResponse:
    return _act(request, id, voting.reveal)


def _act(request: HttpRequest, id: str, action: Callable[..., Plan], **given: Any) -> HttpResponse:
    """A refusal is shown on the page, with what was typed and unticked still so."""
    try:
        plan = action(user_of(request), f"plan_{id}", **given)
    except Refusal as refusal:
        return _show(request, f"plan_{id}", refusal)
    if action is not voting.reveal and (first := _first_round(plan)):
        return onward(request, plan.id, first)
    return redirect(f"/approvals/{plan.id}{Trail.of(request).query()}")


def _first_round(plan: Plan) -> Approval | None:
    return plan.approvals.order_by("call_id").defer("shown").first()


def _show(request: HttpRequest, plan_id: str, refusal: Refusal | None = None) -> HttpResponse:
    plan, trail = access_plan(user_of(request), plan_id), Trail.of(request)
    address, first, decided = (
        f"/approvals/{plan_id}{trail.query()}",
        _first_round(plan),
        last_decided(request),
    )
    context = _standing(plan)  # first, so that a change while the rest is read is noticed
    page = Page(user_of(request), plan)
    must_confirm = "recent_sign_in" in page.table.requirements and not signed_in_recently(request)
    context |= {
        "page": page,
        "table": page.table,
        "refusal": refusal,
        "trail": trail,
        "onward": trail.query(),
        "place": first and queue.place_of(page.user, first, trail.filter),
        "decided": decided if decided and decided.key != plan.id else None,
        "unticked": set(request.POST.get("exclude", "").split()),
        "confirm_url": must_confirm and reauthenticate_url(address),
        "second_factor_url": page.needs_factor and second_factor_url(address),
    }
    return render(request, "plans/plan.html", context, status=refusal.status if refusal else 200)


def _standing(plan: Plan) -> dict[str, Any]:
    statuses = dict(Call.objects.filter(id__in=plan.call_ids).order_by("id").values_list("id", "status"))
    return {
        "plan": plan,
        "statuses": statuses,
        "counts": Counter(statuses.values()).most_common(),
        "waiting": plan.approvals.filter(state=Approval.State.OPEN).count(),
    }
