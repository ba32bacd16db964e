"""The insights page."""

from typing import NamedTuple
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from audit.search.query import Clause, Value
from audit.upkeep import bring_up_to_date
from secondkey.analysis.insights.periods import PERIODS, start_of
from secondkey.analysis.insights.report import Report, report_on
from secondkey.analysis.insights.rules import HoldFigures
from secondkey_common.viewers import role_required, viewer_of

RUN_TONES = {"success": "good", "failure": "bad", "abandoned": "plain", "unreported": "faint"}
HOLD_TONES = {"approved": "good", "edited": "info", "rejected": "bad", "lapsed": "plain", "waiting": "warn"}
WORDS = {"success": "succeeded", "failure": "failed"}


class Segment(NamedTuple):
    """One part of a stacked bar. Its start and width are percentages."""

    name: str
    tone: str
    number: int
    start: float
    width: float


@require_safe
@role_required("auditor", "admin")
def overview(request: HttpRequest) -> HttpResponse:
    viewer, period = viewer_of(request), request.GET.get("since") or "7d"
    since = start_of(period)
    warning = bring_up_to_date(viewer.tenant_id, seconds=1)
    report = report_on(viewer.tenant_id, since)
    context = {
        "report": report,
        "warning": warning,
        "period": period,
        "periods": {period: f"Since {period}"} | PERIODS if period not in PERIODS else PERIODS,
        "may_replay": viewer.has_role("admin"),
        "runs": sum(report.runs.values()),
        "success_rate": _success_rate(report.runs),
        "errors": [
            (
                each,
                _stacked(each.runs, RUN_TONES),
                _success_rate(each.runs),
                _search(report, "error", each.name),
            )
            for each in report.errors
        ],
        "holds": [
            (each, _stacked(_fates(each), HOLD_TONES), _search(report, "rule", each.rule))
            for each in report.holds
        ],
        "shadows": [(each, _search(report, "shadow", each.rule)) for each in report.shadows],
        "unenforced": [
            (each, _search(report, "unenforced", each.rule, f"observed:{each.then}"))
            for each in (report.observed.rules if report.observed else ())
        ],
        "observed_search": {each: _search(report, "observed", each) for each in ("hold", "deny")},
        "tools": [(each, _search(report, "tool", each.tool)) for each in report.tools],
    }
    return render(request, "insights/overview.html", context)


def _success_rate(runs: dict[str, int]) -> float | None:
    reported = sum(runs.values()) - runs["unreported"]
    return runs["success"] / reported if reported else None


def _fates(hold: HoldFigures) -> dict[str, int]:
    return {name: getattr(hold, name) for name in HOLD_TONES}


def _stacked(counts: dict[str, int], tones: dict[str, str]) -> list[Segment]:
    segments, start, total = [], 0.0, sum(counts.values())
    for name, count in counts.items():
        if count:
            segments.append(
                Segment(
                    WORDS.get(name, name), tones[name], count, round(start, 2), round(100 * count / total, 2)
                )
            )
            start += 100 * count / total
    return segments


def _search(report: Report, field: str, value: str, *more: str) -> str:
    """The audit's page of the calls behind a figure."""
    wanted = Value("unknown:*") if value == "unknown:*" else Value.exactly(value)
    clauses = [str(Clause(field, ":", (wanted,))), *more, f"after:{report.since:%Y-%m-%dT%H:%M}"]
    return "/audit/?" + urlencode({"q": " ".join(clauses)})
