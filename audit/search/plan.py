"""What a query means: a look-up in the text index, spans of time, and tests for what those cannot tell."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, tzinfo
from difflib import get_close_matches
from typing import Any

from django.utils import timezone

from audit.events import Kind
from audit.search import comparisons, dates, terms
from audit.search.query import DATE_FIELDS, Clause, Value, parse
from audit.search.records import ERASED, key_at
from audit.search.textindex import PREFIX, Match
from audit.search.tokens import PRIVATE_FIELDS, tokens

STATUSES = (
    *("queued", "pending_approval", "running", "unknown", "succeeded", "failed"),
    *("invalid", "denied", "rejected", "expired", "stale", "cancelled", "unreported", ERASED),
)
END = 2**63 - 1
AMOUNT = "amount"
_FIELDS = {terms.CALLS: terms.CALL_FIELDS, terms.EVENTS: terms.EVENT_FIELDS}
_CHOICES = {
    "status": STATUSES,
    "effect": ("read", "write"),
    "decision": ("allow", "hold", "deny"),
    "observed": ("allow", "hold", "deny"),
    "kind": tuple(map(str, Kind)),
}
_ALIASES = {("status", "held"): "pending_approval"}  # as the pages say it
_HASHES = ("digest", "catalog")  # pages show only their first digits

Values = list[tuple[str, Any]]


@dataclass
class Plan:
    tenant: str
    what: str
    match: Match
    spans: list[tuple[int, int]] = field(default_factory=lambda: [(0, END)])  # of keys, oldest first
    name_tests: list[Callable[[Values], bool]] = field(default_factory=list)
    value_tests: list[Callable[[Values], bool]] = field(default_factory=list)
    text_tests: list[Callable[[str], bool]] = field(default_factory=list)  # of the words, with spaces around
    total: str = ""  # AMOUNT, or the path of a number to add up. It narrows nothing


def subject_of(query: str) -> str:
    """Calls, unless the query asks for a kind of event that no call has."""
    kinds = [clause for clause in parse(query) if clause.field == "kind" and not clause.negated]
    asked = [value.text.lower() for clause in kinds for value in clause.values]
    of_calls = [kind for kind in asked if kind.startswith(("call", "notif")) and kind != Kind.CALL_JOINED]
    return terms.EVENTS if asked and not of_calls else terms.CALLS


def plan(
    tenant: str, query: str, what: str = terms.CALLS, *, now: datetime | None = None, zone: tzinfo = UTC
) -> Plan:
    """`zone` is the one that the matches will be shown in."""
    made = Plan(tenant, what, Match(terms.scope_term(tenant, what)))
    for clause in parse(query):
        if not clause.field:
            _add_text(made, clause)
        elif clause.field in DATE_FIELDS:
            _add_dates(made, clause, (now or timezone.now()).astimezone(zone))
        elif clause.field == "total" and what == terms.CALLS:
            _add_total(made, clause)
        elif what == terms.CALLS and clause.field.startswith(("args.", "resource.")):
            _add_comparison(made, clause)
        elif clause.field in _FIELDS[what]:
            _add_named(made, clause)
        else:
            raise clause.error(_unknown_field(clause.field, what))
    made.match.groups = [tokens(tenant, group) for group in made.match.groups]
    made.match.avoid = tokens(tenant, made.match.avoid)
    return made


def _add_total(made: Plan, clause: Clause) -> None:
    what = terms.fold(clause.values[0].text)
    if made.total or len(clause.values) > 1:
        raise clause.error("A query can total one thing.")
    root, _, path = what.partition(".")
    if (
        clause.negated
        or clause.operator != ":"
        or not (what == AMOUNT or (path and root in ("args", "resource")))
    ):
        raise clause.error("Write total:amount, or name a number, like total:args.cents.")
    made.total = what


def _add_named(made: Plan, clause: Clause) -> None:
    any_of = [_named_term(clause, value) for value in clause.values]
    if clause.field == "tool" and made.what == terms.CALLS:
        any_of += [_named_term(replace(clause, field="asked"), value) for value in clause.values]
    # These find a bucket of values that begin alike, so they prove nothing.
    loose = [term for term in any_of if _is_bucket(term)]
    _require(made, clause, [term for term in any_of if not (clause.negated and term in loose)])
    if not loose:
        return
    exact = {terms.fold(value.text) for value in clause.values if value.quoted or value.text[-1] != "*"}
    starts = tuple(
        terms.fold(each.text)[:-1] for each in clause.values if not each.quoted and each.text[-1] == "*"
    )

    def test(named: Values) -> bool:
        found = (terms.fold(value) for name, value in named if name == clause.field and value)
        return any(value in exact or value.startswith(starts) for value in found) != clause.negated

    made.name_tests.append(test)


def _is_bucket(term: str) -> bool:
    name, _, value = term.partition("=")
    return name in PRIVATE_FIELDS and value.endswith(PREFIX) and value != PREFIX


def _require(made: Plan, clause: Clause, any_of: list[str]) -> None:
    if clause.negated:
        made.match.avoid += any_of
    else:
        made.match.groups.append(any_of)


def _unknown_field(name: str, what: str) -> str:
    if what == terms.EVENTS and name.partition(".")[0] in (*terms.CALL_FIELDS, "args", "total"):
        return f"Only calls have {name}, and this is a search of other events."
    if what == terms.CALLS and name in terms.EVENT_FIELDS:
        return f"Calls have no {name}. Try approver:, voter: or principal:, or search the other events."
    if near := get_close_matches(name, [*_FIELDS[what], *DATE_FIELDS], 1, cutoff=0.75):
        return f"There is no field {name}. Did you mean {near[0]}?"
    argument = f"For an argument, write args.{name.removeprefix('args.')}. " * (what == terms.CALLS)
    return f"There is no field {name}. {argument}To search for it as text, put it in quotation marks."


def _named_term(clause: Clause, value: Value) -> str:
    name, text = clause.field, terms.fold(value.text)
    if clause.operator != ":":
        raise clause.error(f"{name} has no order. Write {name}:{value}.")
    if not value.quoted and text.endswith("*"):
        return comparisons.prefix_term(name, text[:-1])
    if not value.quoted and "*" in text:
        raise clause.error("A * can only end a value. To search for the character, quote the value.")
    if not text:
        raise clause.error(f"For those with no {name}, write -{name}:*")
    text = _ALIASES.get((name, text), text)
    if name in _CHOICES and text not in _CHOICES[name]:
        near = get_close_matches(text, _CHOICES[name], 1)
        advice = f"Did you mean {near[0]}?" if near else f"It can be {', '.join(_CHOICES[name])}."
        raise clause.error(f"There is no {name} {value}. {advice}")
    return comparisons.prefix_term(name, text) if name in _HASHES else terms.term(f"{name}={text}")


def _add_text(made: Plan, clause: Clause) -> None:
    [value] = clause.values
    if not (words := terms.words(value.text)):
        raise clause.error("Free text needs a letter or a digit.")
    is_prefix = not value.quoted and value.text.endswith("*")
    if is_prefix and len(words) == 1:
        # The index only finds a bucket of words that begin alike.
        if not clause.negated:
            made.match.groups.append([words[0] + PREFIX])
    elif len(words) == 1:
        _require(made, clause, words)
        return
    elif not clause.negated:
        made.match.groups += [[word] for word in words[: len(words) - is_prefix]]
    phrase = " " + " ".join(words) + " " * (not is_prefix)
    made.text_tests.append(lambda text: (phrase in text) != clause.negated)


def _add_comparison(made: Plan, clause: Clause) -> None:
    options, wanted = (
        [comparisons.comparison(clause, value) for value in clause.values],
        terms.fold(clause.field),
    )
    if clause.negated:
        made.match.avoid += [term for option in options for term in option.proof]
    else:
        made.match.groups.append([term for option in options for term in option.terms] + [terms.OVERFLOW])

    def test(values: Values) -> bool:
        found = (value for path, value in values if terms.fold(path) == wanted)
        return any(option.test(value) for value in found for option in options) != clause.negated

    made.value_tests.append(test)


def _add_dates(made: Plan, clause: Clause, now: datetime) -> None:
    outside = [(0, END)]
    for value in clause.values:
        outside = _without(outside, *_keys_of(clause, value, now))
    excluded = [_keys_of(clause, value, now) for value in clause.values] if clause.negated else outside
    for start, end in excluded:
        made.spans = _without(made.spans, start, end)


def _without(spans: list[tuple[int, int]], start: int, end: int) -> list[tuple[int, int]]:
    parts = [part for low, high in spans for part in ((low, min(high, start)), (max(low, end), high))]
    return [(low, high) for low, high in parts if low < high]


def _keys_of(clause: Clause, value: Value, now: datetime) -> tuple[int, int]:
    if clause.field != "date":
        if clause.operator != ":":
            raise clause.error(f"Write {clause.field}:{value}.")
        bounds = [(">=" if clause.field == "after" else "<", value.text)]
    elif not (bounds := comparisons.bounds_of(clause, value)):
        bounds = [(">=", value.text)] + [("<=", value.text)] * (dates.age(value.text) is None)
    start, end = 0, END
    for sign, text in bounds:
        try:
            first, last = (max(0, min(key_at(moment), END)) for moment in dates.span_of(text, now))
        except dates.Ambiguous as error:
            raise clause.error(str(error)) from None
        except ValueError:
            raise clause.error(f"{text} is not a date. Write it like {dates.EXAMPLES}.") from None
        if sign[0] == ">":
            start = first if sign == ">=" else last
        else:
            end = last if sign == "<=" else first
    if len(bounds) == 2 and start >= end and 0 < end < END:
        raise clause.error("This range ends before it starts.")
    return start, end
