"""The page's controls. Each only writes a query, so every view of the log has an address to share."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from django import forms
from django.urls import reverse
from django.utils.timezone import localtime

from audit.events import Kind
from audit.search import terms
from audit.search.overview import Overview
from audit.search.plan import AMOUNT, STATUSES
from audit.search.query import DATE_FIELDS, Clause, Value, parse, write
from secondkey_common.templatetags.display import STATUSES as STATUS_WORDS

_PERIODS = {
    "": "Any time",
    "1h": "The last hour",
    "24h": "The last 24 hours",
    "7d": "The last 7 days",
    "30d": "The last 30 days",
    "last-month": "Last month",
    "this-quarter": "This quarter",
    "last-quarter": "Last quarter",
    "this-year": "This year",
}
_OPERATORS = {":": "is", ">": "is over", ">=": "is at least", "<": "is under", "<=": "is at most"}
_NAMED = {
    terms.CALLS: ("status", "tool", "agent", "principal", "approver", "resource", "rule"),
    terms.EVENTS: ("kind", "user", "agent"),
}
# Agents write these all day, and would bury the sign-ins and changes.
_ROUTINE = (Kind.RUN_UPDATED, Kind.TURN_RECEIVED, Kind.CALL_JOINED)
_NOT_ROUTINE = Clause("kind", ":", tuple(Value(str(kind)) for kind in _ROUTINE), negated=True)


@dataclass(frozen=True)
class Search:
    query: str
    what: str

    def parameters(self, **more: str) -> str:
        given = {"q": self.query, "what": "" if self.what == terms.CALLS else self.what, **more}
        return urlencode({name: value for name, value in given.items() if value})

    def url(self, **more: str) -> str:
        return f"{reverse('audit:search')}?{self.parameters(**more)}".removesuffix("?")

    def narrowed(self, *added: Clause) -> "Search":
        """A new period takes the place of the old one, and a chosen kind of event is no longer left out."""
        chosen = any(clause.field == "kind" and not clause.negated for clause in added)
        dropped = [*added, _NOT_ROUTINE] if chosen else added
        redated = any(clause.field in DATE_FIELDS for clause in added)
        kept = [
            clause
            for clause in parse(self.query)
            if clause not in dropped and not (redated and clause.field in DATE_FIELDS)
        ]
        return Search(write([*kept, *added]), self.what)

    def has_dates(self) -> bool:
        return any(clause.field in DATE_FIELDS for clause in parse(self.query))

    def chips(self) -> list[tuple[str, str]]:
        """Each part of the query, with the address of the search without it."""
        clauses = parse(self.query)
        return [
            (str(clause), Search(write(other for other in clauses if other is not clause), self.what).url())
            for clause in clauses
        ]


CHANGES = Search(str(_NOT_ROUTINE), terms.EVENTS)
TOTAL = Clause("total", ":", (Value(AMOUNT),))


def _is(field: str, text: str, *, negated: bool = False) -> Clause:
    return Clause(field, ":", (Value.exactly(text),), negated)


def _date(operator: str, text: str) -> Clause:
    return Clause("date", operator, (Value(text),))


class Filters(forms.Form):
    status = forms.ChoiceField(
        choices=[("", "Any"), *((name, STATUS_WORDS.get(name, [name.title()])[0]) for name in STATUSES)]
    )
    kind = forms.ChoiceField(
        choices=[("", "Any"), *((str(kind), str(kind)) for kind in Kind if not kind.startswith("call."))]
    )
    tool = forms.CharField()
    user = forms.CharField()
    agent = forms.CharField()
    principal = forms.CharField(label="On behalf of")
    approver = forms.CharField(label="Approved by")
    resource = forms.CharField()
    rule = forms.CharField()
    period = forms.ChoiceField(label="When", choices=list(_PERIODS.items()))
    since = forms.DateField(label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", widget=forms.DateInput({"type": "date"}))
    path = forms.CharField(label="Argument", widget=forms.TextInput({"placeholder": "cents"}))
    operator = forms.ChoiceField(label="Comparison", choices=list(_OPERATORS.items()))
    limit = forms.CharField(label="Value", widget=forms.TextInput({"placeholder": "50000"}))

    def __init__(self, what: str, data: Any = None) -> None:
        super().__init__(data, label_suffix="")
        self.named = _NAMED[what]
        shown = {*self.named, "period", "since", "until"}
        shown |= {"path", "operator", "limit"} if what == terms.CALLS else set()
        self.fields = {name: field for name, field in self.fields.items() if name in shown}
        for field in self.fields.values():
            field.required = False

    def clean(self) -> None:
        if bool(self.cleaned_data.get("path")) != bool(self.cleaned_data.get("limit")):
            raise forms.ValidationError("To compare an argument, give both its name and a value.")

    def clauses(self) -> list[Clause]:
        given = self.cleaned_data
        clauses = [_is(name, given[name]) for name in self.named if given[name]]
        if given["since"] or given["until"]:
            clauses.append(_date(":", f"{given['since'] or ''}..{given['until'] or ''}"))
        elif given["period"]:
            clauses.append(_date(":", given["period"]))
        if path := given.get("path"):
            field = path if path.startswith(("args.", "resource.")) else f"args.{path}"
            is_number = terms.as_number(given["limit"]) is not None
            limit = Value(given["limit"]) if is_number else Value.exactly(given["limit"])
            clauses.append(Clause(field.lower(), given["operator"] or ":", (limit,)))
        return clauses


def facet_links(search: Search, overview: Overview) -> dict[str, list[dict[str, Any]]]:
    return {
        field: [
            {
                "value": value,
                "count": count,
                "share": max(1, round(100 * count / overview.counted)),
                "only": search.narrowed(_is(field, value)).url(),
                "without": search.narrowed(_is(field, value, negated=True)).url(),
            }
            for value, count in top
        ]
        for field, top in overview.facets.items()
    }


def bar_links(search: Search, overview: Overview) -> list[dict[str, Any]]:
    """Positions and sizes are percentages of the chart."""
    bars = overview.histogram
    slot, tallest = 100 / max(len(bars), 1), max((bar.count for bar in bars), default=0)
    width = min(slot * 0.84, 6)
    drawn = []
    for place, bar in enumerate(bars):
        if bar.count:
            height = max(3, 100 * bar.count / tallest)
            first, last = (localtime(end).isoformat() for end in (bar.start, bar.end - timedelta(seconds=1)))
            box = {
                "x": place * slot + (slot - width) / 2,
                "y": 100 - height,
                "width": width,
                "height": height,
            }
            url = search.narrowed(_date(":", f"{first}..{last}")).url()
            drawn.append({"bar": bar, "url": url, **{name: f"{size:.2f}%" for name, size in box.items()}})
    return drawn
