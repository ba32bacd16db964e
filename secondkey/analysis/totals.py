"""Adding up an amount over a query's matches. A total is of all of them, or it is not given."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext
from functools import cache, partial
from itertools import islice
from typing import Any

from approvals.money import amount_of, currency_at, field_of
from audit import upkeep
from audit.search import finder, terms
from audit.search.plan import AMOUNT, Plan, plan
from audit.search.records import ERASED
from dispatch.catalog.in_force import EMPTY, Catalog, Tool, catalog_by_id
from dispatch.models import CatalogVersion
from dispatch.values.money import Money
from dispatch.values.paths import leaves
from dispatch.values.redaction import has_marker
from secondkey_common.errors import TooLarge

# Amounts are encrypted, so each match is read. A request must not do that for a whole log.
MOST_IN_A_REQUEST = 20_000
DIGITS = 1000  # enough to add any JSON numbers exactly
_FIELDS = ("status", "tool", "catalog", "arguments", "resource")

Amounts = dict[str, Decimal]  # by currency, which is blank for a plain number


class Unreadable(Exception):
    """The call may have an amount, but the log does not show it."""


@dataclass(frozen=True)
class Sum:
    status: str
    currency: str | None
    sum: str  # in minor units if it has a currency. As text, since JSON's numbers are not exact
    shown: str
    calls: int


@dataclass
class Total:
    of: str
    # Never across statuses or currencies: a denied refund moved no money.
    sums: list[Sum] = field(default_factory=list)
    matches: int = 0
    without: int = 0  # the matches that have no such amount
    gaps: list[str] = field(default_factory=list)  # each a reason why it may fall short


def for_a_request(planned: Plan) -> Total:
    warning = upkeep.bring_up_to_date(planned.tenant)
    made = total(planned, most=MOST_IN_A_REQUEST)
    made.gaps += [warning] if warning else []
    return made


def total(planned: Plan, *, most: int | None, progress: Callable[[int], None] = lambda _: None) -> Total:
    # The index's candidates are counted, since one that turns out not to match has been read too.
    candidates = finder.matching(replace(planned, name_tests=[], value_tests=[], text_tests=[]))
    if most is not None and any(islice(candidates, most, most + 1)):
        raise TooLarge(f"Over {most:,} calls would be read. Narrow the query, or use: secondkey audit search")
    keys = finder.matching(planned)
    made, unreadable = Total(planned.total or AMOUNT), 0
    catalog = cache(partial(_catalog, planned.tenant))
    sums: dict[tuple[str, str], Decimal] = defaultdict(Decimal)
    calls: Counter[tuple[str, str]] = Counter()
    with localcontext(prec=DIGITS):
        while batch := list(islice(keys, finder.BATCH)):
            for call in finder.calls_at(planned.tenant, batch, _FIELDS).values():
                try:
                    amounts = _amounts(made.of, call, catalog(call["catalog"]).find(call["tool"]))
                except Unreadable:
                    unreadable += 1
                    continue
                made.without += not amounts
                for currency, amount in amounts.items():
                    sums[call["status"], currency] += amount
                    calls[call["status"], currency] += 1
            made.matches += len(batch)
            progress(made.matches)
    order = sorted(sums, key=lambda key: (key[0] != "succeeded", key))
    made.sums = [_sum(*key, sums[key], calls[key]) for key in order]
    if unreadable:
        some = f"{unreadable:,} call{'s' * (unreadable > 1)}"
        made.gaps.append(f"It leaves out {some} whose amount is redacted or unreadable.")
    if finder.page(replace(plan(planned.tenant, f"status:{ERASED}"), spans=planned.spans), limit=1).items:
        made.gaps.append(
            "Some calls of this period have been erased. They may have matched, and are left out."
        )
    return made


def _catalog(tenant: str, hash: str) -> Catalog:
    """A call's money is what the schema marked when the call was decided."""
    version = CatalogVersion.objects.filter(tenant_id=tenant, hash=hash).values_list("id", flat=True).first()
    return catalog_by_id(version) if version else EMPTY


def _amounts(what: str, call: finder.Item, tool: Tool | None) -> Amounts:
    if call["arguments"] is None and call["status"] not in ("invalid", "denied", ERASED):
        raise Unreadable
    arguments = call["arguments"] or {}
    if what == AMOUNT:
        return _money(tool, arguments) if tool and tool.input.money_marks else {}
    root = what.partition(".")[0]
    found: Amounts = defaultdict(Decimal)
    for path, value in leaves(arguments if root == "args" else call["resource"]):
        name = terms.fold(".".join(map(str, (root, *field_of(path)))))
        if name == what and terms.as_number(value) is not None:
            currency = tool and root == "args" and type(value) is int and currency_at(tool, path)
            found[currency or ""] += Decimal(str(value))
        elif (name == what and value is not None) or (what.startswith(f"{name}.") and has_marker(value)):
            raise Unreadable
    return found


def _money(tool: Tool, arguments: dict[str, Any]) -> Amounts:
    for path, value in leaves(arguments):
        if value is not None and type(value) is not int and currency_at(tool, path):
            raise Unreadable
    money = amount_of(tool, arguments)
    if money is None and has_marker(arguments):  # it may be inside what is hidden
        raise Unreadable
    return {money.currency: Decimal(money.minor_units)} if money else {}


def _sum(status: str, currency: str, amount: Decimal, calls: int) -> Sum:
    shown = str(Money(int(amount), currency)) if currency else f"{amount:,f}"
    return Sum(status, currency or None, f"{amount:f}", shown, calls)
