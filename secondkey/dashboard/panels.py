"""The live view's figures: the queue, the charts, the budgets and the sandboxes."""

import time
from collections import Counter
from typing import Any

from django.conf import settings
from django.db.models import Count
from django.template.loader import render_to_string
from django.utils import timezone

from approvals import meters
from approvals.queue import pending_count
from dispatch.catalog.in_force import current_catalog
from dispatch.models import Approval, Call
from dispatch.policy.endings import Status
from secondkey.dashboard.charts import SPANS, charts

MOST_BUDGETS = 8
# Each worker reports every second.
SILENT_SECONDS = 10
_reports: dict[str, tuple[float, dict[str, int]]] = {}


def note_pool(worker: str, snapshot: dict[str, Any]) -> None:
    global _reports
    # Replaced whole, since other threads read it.
    _reports = {**_recent_reports(), worker: (time.monotonic(), snapshot["pool"] | snapshot["queue"])}


def _recent_reports() -> dict[str, tuple[float, dict[str, int]]]:
    return {name: each for name, each in _reports.items() if each[0] > time.monotonic() - SILENT_SECONDS}


def _pool() -> dict[str, int]:
    """All workers together."""
    total: Counter[str] = Counter()
    for _, report in _recent_reports().values():
        total.update(report, workers=1)
    return dict(total)


def figures(tenant: str, span: str) -> dict[str, Any]:
    unsettled = [Status.QUEUED, Status.RUNNING, Status.UNKNOWN]
    calls = Call.objects.filter(tenant_id=tenant, status__in=unsettled)
    waiting = Approval.objects.filter(tenant_id=tenant, state=Approval.State.OPEN).order_by("id")
    budgets = current_catalog(tenant).config.budgets[:MOST_BUDGETS]
    return {
        **dict.fromkeys(unsettled, 0),
        **dict(calls.values_list("status").annotate(calls=Count("*"))),
        "pending": pending_count(tenant),
        "oldest": waiting.values_list("opened_at", flat=True).first(),
        "charts": charts(tenant, timezone.now(), span),
        "span": span,
        "span_words": SPANS[span][0],
        "readings": [meters.fullest(tenant, budget)[0] for budget in budgets],
        "pool": _pool(),
        "has_own_worker": not settings.REDIS_URL,
    }


def render(tenant: str, span: str) -> str:
    return render_to_string("live/panels.html", figures(tenant, span))
