"""The live view's list of calls. A page load and a live update read it with the same query."""

from dataclasses import dataclass
from datetime import timedelta

from django.db.models import QuerySet
from django.http import QueryDict
from django.template.loader import get_template
from django.utils import timezone

from accounts.secrets import Secrets
from approvals.queue import mentioning
from approvals.requests import text_in
from approvals.summary import CallSummary
from dispatch.models import Call, first_id_at
from dispatch.policy.endings import Status
from secondkey.dashboard.rejections import rejecters

LENGTH = 100
# A filter that matches little would otherwise read the whole history. The audit search is for that.
REACH = timedelta(hours=24)
OUTCOMES = {
    "held": ("Held", [Status.PENDING_APPROVAL]),
    "running": ("Queued or running", [Status.QUEUED, Status.RUNNING]),
    "succeeded": ("Succeeded", [Status.SUCCEEDED]),
    "refused": ("Refused", [Status.DENIED, Status.INVALID, Status.REJECTED]),
    "failed": ("Failed or unknown", [Status.FAILED, Status.UNKNOWN]),
    "dropped": ("Expired, stale or cancelled", [Status.EXPIRED, Status.STALE, Status.CANCELLED]),
    "unreported": ("Unreported", [Status.UNREPORTED]),
}


@dataclass(frozen=True)
class Filter:
    text: str = ""
    outcome: str = ""
    writes: bool = False

    @classmethod
    def read(cls, query: QueryDict) -> "Filter":
        outcome = query.get("outcome", "")
        return cls(text_in(query, "q"), outcome if outcome in OUTCOMES else "", bool(query.get("writes")))

    @property
    def narrows(self) -> bool:
        return self != Filter()

    def apply(self, calls: QuerySet[Call]) -> QuerySet[Call]:
        if self.outcome:
            calls = calls.filter(status__in=OUTCOMES[self.outcome][1])
        if self.writes:
            calls = calls.filter(effect="write")
        return mentioning(
            calls, self.text, "tool", "agent__name", "run__name", "run__principal_id", most=LENGTH
        )


def rows(tenant: str, wanted: Filter, ids: list[str] | None = None) -> list[tuple[str, str]]:
    """The newest calls that pass the filter, or those among `ids` that do, each with its HTML."""
    calls = Call.objects.filter(tenant_id=tenant, id__gte=first_id_at("call", timezone.now() - REACH))
    calls = wanted.apply(calls if ids is None else calls.filter(id__in=ids))
    calls = calls.select_related("agent", "run").defer("result", "diagnostics", "run__task", "run__answer")
    row, secrets = get_template("live/row.html"), Secrets(tenant)
    found = list(calls.order_by("-id")[:LENGTH])
    who = rejecters(found)
    return [
        (
            call.id,
            row.render({"call": call, "glance": CallSummary(call, secrets), "rejecter": who.get(call.id)}),
        )
        for call in found
    ]
