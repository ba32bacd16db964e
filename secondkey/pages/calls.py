"""A call's trace and a run's waterfall. Both are told from the events, which are redacted."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils import timezone
from django.views.decorators.http import require_safe

from accounts.models import Role
from accounts.signin.views import user_of
from approvals import meters
from approvals.access import access_call
from approvals.diffs import of_preview
from approvals.glance import Glance
from approvals.history import history, latest, requests_in
from approvals.queue import mentions
from approvals.requests import tenant_of, text_in
from audit.errors import NotFound
from audit.trace import events_of
from audit.viewers import role_required
from dispatch import grants
from dispatch.answers import result_of
from dispatch.catalog import current_catalog
from dispatch.meters import unscaled
from dispatch.models import Run
from dispatch.values.paths import shorten
from dispatch.values.redaction import Redactor
from secondkey.pages.waterfall import Axis, spans_of, totals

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
        "glance": Glance(call),
        "known": known,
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
    runs = Run.objects.filter(
        mentions(text, "name", "agent__name", "principal_id"), tenant_id=tenant_of(request)
    )
    if before := text_in(request.GET, "before"):
        runs = runs.filter(id__lt=before)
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
    axis = Axis(every)
    context = {
        "run": run,
        "task": _redacted(run.task),
        "answer": _redacted(run.answer),
        "cost": unscaled("cost", run.cost),
        "rows": [(Glance(call), axis.bars(some)) for call, some in spans],
        "axis": axis,
        "totals": totals(every),
        "later": found[PAGE - 1].id if found[PAGE:] else "",
        "readings": meters.of_run(run, current_catalog(run.tenant_id)),
        "grants": grants.in_force().filter(run=run),
    }
    return render(request, "calls/run.html", context)


def _redacted(text: str | None) -> str:
    return Redactor().text(text or "")
