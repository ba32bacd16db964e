"""What came of each hold, and what each shadow rule would have done."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Exists, F, Max, OuterRef, Q, QuerySet

from audit.models import CallRecord
from audit.search.records import decrypted
from dispatch.catalog.in_force import Catalog
from dispatch.models import Call
from dispatch.policy.endings import Status
from secondkey.analysis.insights.spread import Spread, band_of

# After this many approvals and nothing else, a rejection rate above 14% is ruled out at 95% confidence.
ENOUGH_APPROVALS = 20


@dataclass(frozen=True)
class HoldFigures:
    rule: str
    held: int
    approved: int  # as proposed
    edited: int  # approved once a reviewer had changed the arguments
    rejected: int
    lapsed: int  # expired, cancelled or stale, with no verdict
    waiting: int
    approval_rate: float | None  # of those that reviewers decided
    decision_ms: Spread | None
    always_approved: bool


@dataclass(frozen=True)
class ShadowFigures:
    rule: str
    then: str
    is_shadow: bool  # still, in the catalog in force
    matched: int
    changes: int  # the calls whose outcome it would have changed
    errors: int  # in force, each would have been a denial


def hold_figures(held: QuerySet[CallRecord], catalog: Catalog) -> list[HoldFigures]:
    """A call that met several holds counts for each of them."""
    fates: dict[str, Counter[str]] = {
        rule.name: Counter() for rule in catalog.config.rules if rule.then == "hold" and not rule.shadow
    }
    times: dict[str, Counter[float]] = defaultdict(Counter)
    edited = Exists(Call.objects.filter(id=OuterRef("id"), edited=True))
    groups: Any = held.annotate(edited=edited, band=band_of(F("decision_ms")), undecided=Q(decision_ms=None))
    groups = groups.values_list("holds", "status", "edited", "undecided", "band")
    for holds, status, was_edited, is_undecided, _, longest, calls in groups.annotate(
        longest=Max("decision_ms"), calls=Count("*")
    ):
        fate = _fate(status, not is_undecided, was_edited)
        # A hold that a reviewer's grant waived was put to nobody.
        for name in {_family(name) for name in holds or ()} if fate else ():
            fates.setdefault(name, Counter())[fate] += calls
            if not is_undecided:
                times[name][longest] += calls
    figures = [_hold(name, counts, times[name]) for name, counts in fates.items()]
    return sorted(figures, key=lambda each: (-each.held, each.rule))


def shadow_figures(records: QuerySet[CallRecord], catalog: Catalog) -> list[ShadowFigures]:
    shadows = {rule.name: rule.then for rule in catalog.config.rules if rule.shadow}
    counts: dict[tuple[str, str], Counter[str]] = {pair: Counter() for pair in shadows.items()}
    errors: Counter[str] = Counter()
    refused: Any = records.filter(error_class="policy").values_list("shadow", "decision", "brief")
    unallowed = Counter(
        (str(matched), decision)
        for matched, decision, brief in refused.iterator()
        if _no_rule_allows(decrypted("brief", brief))
    )
    groups: Any = records.values_list("shadow", "decision").annotate(calls=Count("*"))
    for matched, decision, calls in groups:
        changes = {
            "deny": calls * (decision != "deny"),
            "hold": calls * (decision == "allow"),
            "allow": unallowed[str(matched), decision],
        }
        for name, then in matched.items():
            if then == "error":
                errors[name] += calls
            else:
                counts.setdefault((name, then), Counter()).update(matched=calls, changes=changes[then])
    figures = [
        ShadowFigures(name, then, shadows.get(name) == then, each["matched"], each["changes"], errors[name])
        for (name, then), each in counts.items()
    ]
    return sorted(figures, key=lambda each: (-each.changes, each.rule))


def _no_rule_allows(brief: dict[str, str]) -> bool:
    return brief["error_code"] == "forbidden" and brief["error_message"].startswith("No rule allows")


def _family(hold: str) -> str:
    """A hold for an earlier write of unknown outcome is named after that call."""
    return "unknown:*" if hold.startswith("unknown:") else hold


def _fate(status: str, was_decided: bool, was_edited: bool) -> str:
    if status == Status.PENDING_APPROVAL:
        return "waiting"
    if status == Status.REJECTED:
        return "rejected"
    if was_decided:
        return "edited" if was_edited else "approved"
    return "lapsed" if status in (Status.EXPIRED, Status.CANCELLED, Status.STALE) else ""


def _hold(name: str, fates: Counter[str], times: Counter[float]) -> HoldFigures:
    approved, edited, rejected, lapsed = (
        fates[each] for each in ("approved", "edited", "rejected", "lapsed")
    )
    decided = approved + edited + rejected
    return HoldFigures(
        rule=name,
        held=fates.total(),
        approved=approved,
        edited=edited,
        rejected=rejected,
        lapsed=lapsed,
        waiting=fates["waiting"],
        approval_rate=(approved + edited) / decided if decided else None,
        decision_ms=Spread.of(times),
        # Letting a call expire is one way of saying no.
        always_approved=approved >= ENOUGH_APPROVALS and not edited + rejected + lapsed,
    )
