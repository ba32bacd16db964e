"""Clauses on argument and resource values: the terms that narrow the search, and the exact test."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from audit.search import terms
from audit.search.query import Clause, Value
from audit.search.textindex import PREFIX
from audit.search.tokens import KEPT

_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    ">": operator.gt,
    ">=": operator.ge,
    "<": operator.lt,
    "<=": operator.le,
}
_INFINITY = float("inf")
# Where sizes end. Anything beyond shares the last one.
_FARTHEST = 10.0 ** (terms.EXPONENTS[-1] + 1)


@dataclass(frozen=True)
class Comparison:
    """Any record that passes the test has one of the terms; one that has a term of `proof` passes."""

    test: Callable[[Any], bool]
    terms: list[str]
    proof: list[str]


def bounds_of(clause: Clause, value: Value) -> list[tuple[str, str]]:
    """The operators and limits that a value stands for. None, if it asks for equality."""
    if clause.operator != ":":
        if len(clause.values) > 1:
            raise clause.error("Compare with one value, and write a number with no commas.")
        return [(clause.operator, value.text)]
    if value.quoted or ".." not in value.text:
        return []
    low, _, high = value.text.partition("..")
    bounds = [(sign, limit) for sign, limit in ((">=", low), ("<=", high)) if limit not in ("", "*")]
    if not bounds:
        raise clause.error("A range needs at least one end, like 10..20 or 10..")
    return bounds


def prefix_term(field: str, start: str) -> str:
    return terms.term(f"{field}={start}")[:KEPT] + PREFIX


def comparison(clause: Clause, value: Value) -> Comparison:
    path, wanted = clause.field, terms.fold(value.text)
    if bounds := bounds_of(clause, value):
        return _ordered(clause, bounds, as_text=value.quoted)
    if not value.quoted and wanted.endswith("*"):
        return Comparison(
            lambda found: terms.fold(terms.plain_text(found)).startswith(wanted[:-1]),
            [prefix_term(path, wanted[:-1])],
            [],
        )
    exact = [terms.term(f"{path}={wanted}")]
    if not value.quoted and (number := terms.as_number(wanted)) is not None and not _is_plain_integer(wanted):
        return _ordered(clause, [(">=", str(number)), ("<=", str(number))], as_text=False)
    return Comparison(lambda found: terms.fold(terms.plain_text(found)) == wanted, exact, exact)


def _is_plain_integer(text: str) -> bool:
    """Those are as often identifiers as amounts, so they are matched as written, which is also quicker."""
    return text.removeprefix("-").isdigit()


def _ordered(clause: Clause, bounds: list[tuple[str, str]], *, as_text: bool) -> Comparison:
    numbers = [(sign, number) for sign, limit in bounds if (number := terms.as_number(limit)) is not None]
    if as_text or not numbers:
        if not as_text and not all(limit[:4].isdigit() and limit[4:5] == "-" for _, limit in bounds):
            raise clause.error('Compare with a plain number, a date like 2026-10-31, or "quoted text".')
        return Comparison(lambda found: _text_within(found, bounds), [prefix_term(clause.field, "")], [])
    low = max((limit for sign, limit in numbers if sign[0] == ">"), default=-_INFINITY)
    high = min((limit for sign, limit in numbers if sign[0] == "<"), default=_INFINITY)
    if len(numbers) < len(bounds) or low > high:
        raise clause.error("A range goes from one number to a higher one, like 10..20.")

    def test(found: Any) -> bool:
        number = terms.as_number(found)
        return number is not None and all(_OPERATORS[sign](number, limit) for sign, limit in numbers)

    # Or `<1000` would have to test everything from 1000 to 1999.
    below = math.nextafter(high, low) if ("<", high) in numbers else high
    return Comparison(test, *_sizes_between(clause.field, low, below))


def _text_within(found: Any, bounds: list[tuple[str, str]]) -> bool:
    # Only as far as the limit goes, so that the whole of a day is within <=2026-10-31.
    return isinstance(found, str) and all(
        _OPERATORS[sign](terms.fold(found)[: len(terms.fold(limit))], terms.fold(limit))
        for sign, limit in bounds
    )


def _rank(size: tuple[int, int, int]) -> tuple[int, ...]:
    sign, exponent, digit = size
    return sign, sign * exponent, sign * digit


def _sizes_between(path: str, low: float, high: float) -> tuple[list[str], list[str]]:
    """The fewest size terms that cover the range, and those of them that lie wholly inside it."""
    first, last = (_rank(terms.size_of(max(-_FARTHEST, min(end, _FARTHEST)))) for end in (low, high))
    covering: list[str] = []
    inside: list[str] = []
    for sign, exponent in [(0, 0), *((sign, exponent) for sign in (1, -1) for exponent in terms.EXPONENTS)]:
        sizes = [(sign, exponent, digit) for digit in (range(1, 10) if sign else [0])]
        if all(first < _rank(size) < last for size in sizes):
            inside.append(terms.size_term(path, sign, exponent))
            continue
        for size in sizes:
            if first <= _rank(size) <= last:
                (covering if _rank(size) in (first, last) else inside).append(terms.size_term(path, *size))
    return covering + inside, inside
