"""Writes whose outcome is unknown, and the evidence for settling each."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from accounts.signin.views import user_of
from approvals import access, settling
from approvals.diffs import Diff, diff, of_preview
from approvals.history import history, latest, requests_in
from approvals.review import on_same_resource
from approvals.summary import CallSummary
from approvals.views import desk, desk_page
from audit.trace import events_of
from dispatch.policy.endings import Status
from secondkey_common.errors import Refusal

MOST_LISTED = 200


@desk
@require_safe
def unknown_list(request: HttpRequest) -> HttpResponse:
    calls = access.unknown_writes(user_of(request))[:MOST_LISTED]
    return desk_page(request, "approvals/unknown_list.html", glances=[CallSummary(call) for call in calls])


@desk
@require_safe
def unknown_page(request: HttpRequest, call_id: str) -> HttpResponse:
    call = access.access_call(user_of(request), call_id)
    if call.status != Status.UNKNOWN:
        return redirect(f"/calls/{call.id}")
    if "round" in (call.second_look or {}):  # made for its review, and so before the write
        call.second_look = None
    events = events_of(call.tenant_id, call.id)
    known = latest(events)
    context = {
        "call": call,
        "glance": CallSummary(call),
        "known": known,
        "intended": of_preview(known.get("preview")),
        "since": _since(CallSummary(call)),
        "requests": requests_in(events),
        "history": history(events),
        "same_resource": on_same_resource(call),
        "cannot": settling.why_cannot_settle(user_of(request), call),
    }
    return render(request, "approvals/unknown.html", context)


def _since(glance: CallSummary) -> Diff | None:
    """From the inspection just before the write to the fresh one."""
    looks = [glance.call.inspection, (glance.call.second_look or {}).get("inspection")]
    if None in looks or (redactor := glance.redactor) is None:
        return None
    return diff(*({name: redactor.value(look[name]) for name in ("version", "resource")} for look in looks))


@desk
@require_POST
def look_again(request: HttpRequest, call_id: str) -> HttpResponse:
    settling.look_again(user_of(request), call_id)
    return redirect(f"/approvals/unknown/{call_id}?looking")


@desk
@require_POST
def settle(request: HttpRequest, call_id: str) -> HttpResponse:
    if (answer := request.POST.get("happened")) not in ("yes", "no"):
        raise Refusal("Say whether the write happened.")
    settling.settle(user_of(request), call_id, happened=answer == "yes", note=request.POST.get("note", ""))
    messages.success(request, f"Settled: it {'happened' if answer == 'yes' else 'did not happen'}.")
    return redirect(f"/calls/{call_id}")
