"""A call's trace and a run's waterfall. Both are told from the events, which are redacted."""

from itertools import takewhile
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts.models import Role
from accounts.secrets import Secrets
from accounts.signin.views import user_of
from approvals import meters
from approvals.access import access_call
from approvals.diffs import of_preview
from approvals.history import history, latest, requests_in
from approvals.queue import mentioning
from approvals.requests import tenant_of, text_in
from approvals.summary import CallSummary
from audit.events import Kind
from audit.trace import events_of
from dispatch.api.answers import result_of
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Grant, Run
from dispatch.policy.budgets import unscaled
from dispatch.values.paths import shorten
from dispatch.values.redaction import Redactor
from secondkey.dashboard.rejections import rejecters
from secondkey.dashboard.waterfall import Axis, spans_of, totals
from secondkey_common.errors import NotFound
from secondkey_common.viewers import role_required

PAGE = 50


@role_required(*Role.values)
@require_safe
def call_page(request: HttpRequest, call_id: str) -> HttpResponse:
    call = access_call(user_of(request), call_id)
    events = events_of(call.tenant_id, call.id)
    spans = spans_of(events, timezone.now())
    axis, known = Axis(spans), latest(events)
    context = {
        "call": call,
        "glance": CallSummary(call),
        "known": known,
        "verdict": "deny" if "denial" in known else known.get("decision", {}).get("outcome"),
        "approvers": _approvers(events),
        "rejecter": rejecters([call]).get(call.id),
        "sees_values": user_of(request).has_role(Role.AUDITOR, Role.ADMIN),
        "diff": of_preview(known.get("preview")),
        "waiting": call.is_open and result_of(call).content,
        "masked": bool(call.result) and call.result["content"] != known.get("content"),
        "requests": requests_in(events),
        "history": history(events),
        "erased": any(event["erased"] for event in events),
        "axis": axis,
        "bars": axis.bars(spans),
    }
    return render(request, "calls/call.html", context)


@role_required(*Role.values)
@require_safe
def run_list(request: HttpRequest) -> HttpResponse:
    text = text_in(request.GET, "q")
    runs = Run.objects.filter(tenant_id=tenant_of(request))
    if before := text_in(request.GET, "before"):
        runs = runs.filter(id__lt=before)
    runs = mentioning(runs, text, "name", "agent__name", "principal_id", most=PAGE + 1)
    found = list(runs.select_related("agent").defer("answer").order_by("-id")[: PAGE + 1])
    context = {
        "runs": [(run, shorten(_redacted(run.task), 140)) for run in found[:PAGE]],
        "older": found[PAGE - 1].id if found[PAGE:] else "",
        "text": text,
    }
    return render(request, "calls/runs.html", context)


@role_required(*Role.values)
@require_safe
def run_page(request: HttpRequest, run_id: str) -> HttpResponse:
    run = Run.objects.filter(tenant_id=tenant_of(request), id=run_id).select_related("agent").first()
    if run is None:
        raise NotFound("There is no such run.")
    found = list(run.call_set.filter(id__gt=text_in(request.GET, "after")).order_by("id")[: PAGE + 1])
    now = timezone.now()
    spans = [(call, spans_of(events_of(run.tenant_id, call.id), now)) for call in found[:PAGE]]
    every = [span for _, some in spans for span in some]
    axis, secrets, who = Axis(every), Secrets(run.tenant_id), rejecters(found)
    context = {
        "run": run,
        "task": _redacted(run.task),
        "answer": _redacted(run.answer),
        "cost": unscaled("cost", run.cost),
        "rows": [(CallSummary(call, secrets), axis.bars(some), who.get(call.id)) for call, some in spans],
        "axis": axis,
        "totals": totals(every),
        "later": found[PAGE - 1].id if found[PAGE:] else "",
        "readings": meters.of_run(run, current_catalog(run.tenant_id)),
        "grants": Grant.in_force().filter(run=run),
    }
    return render(request, "calls/run.html", context)


def _approvers(events: list[dict[str, Any]]) -> list[str]:
    """Since the call was last held, which voids earlier votes."""
    since = takewhile(lambda event: event["kind"] != Kind.CALL_HELD, reversed(events))
    return next((names for event in since if (names := event["payload"].get("approvers"))), [])


def _redacted(text: str | None) -> str:
    return Redactor().text(text or "")
