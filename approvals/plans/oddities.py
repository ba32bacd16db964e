"""Which of a plan's rows are unlike the rest, and so are shown first."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from statistics import median

from approvals.plans.table import Row, Table
from approvals.recipients import with_strange_addresses

# An amount stands out at this many times the median.
FAR_ABOVE = 5
MOST_TIED = 3

Rows = list[Row]


def mark(table: Table) -> None:
    """Fill in each row's `odd`, with the gravest reason first."""
    live = [row for row in table.rows if row.call.is_open]
    for name, find in _CHECKS.items():
        for row in dict.fromkeys(find(live, table)):
            row.odd.append(name)


def odd_first(rows: Rows) -> Rows:
    order = list(_CHECKS)
    return sorted(rows, key=lambda row: order.index(row.odd[0]) if row.odd else len(order))


def _untrusted(rows: Rows, _: Table) -> Iterator[Row]:
    return (
        row for row in rows if row.approval and (row.approval.untrusted or row.call.facts.get("unvouched"))
    )


def _in_doubt(rows: Rows, _: Table) -> Iterator[Row]:
    return (
        row for row in rows if any(hold.get("kind") in ("unknown", "restored") for hold in row.call.holds)
    )


def _duplicate(rows: Rows, table: Table) -> Iterator[Row]:
    seen = Counter(row.call.fingerprint for row in table.rows)
    listed = Counter(table.plan.call_ids)  # a turn's copies are one call
    elsewhere = {id for id, overlap in table.overlaps.items() if overlap.is_identical}
    return (
        row
        for row in rows
        if seen[row.call.fingerprint] > 1 or listed[row.call.id] > 1 or row.call.id in elsewhere
    )


def _strange_address(rows: Rows, _: Table) -> Iterator[Row]:
    return (row for row in rows if with_strange_addresses(row.call))


def _same_resource(rows: Rows, table: Table) -> Iterator[Row]:
    return (row for row in rows if row.call.id in table.overlaps and "duplicate" not in row.odd)


def _largest(rows: Rows, table: Table) -> Iterator[Row]:
    for sizes in _sizes(rows, table):
        top = max(sizes.values())
        tied = [row for row, size in sizes.items() if size == top]
        if len(tied) <= min(MOST_TIED, len(sizes) // 2):
            yield from tied


def _large(rows: Rows, table: Table) -> Iterator[Row]:
    for sizes in _sizes(rows, table):
        far = FAR_ABOVE * max(median(sizes.values()), 1)
        yield from (row for row, size in sizes.items() if size >= far and "largest" not in row.odd)


def _sizes(rows: Rows, table: Table) -> list[dict[Row, int]]:
    """Amounts that can be compared: those of one currency, or else of one budget."""
    meters = {each.gauge.id for each in table.budgets if each.budget.amount}
    sizes: defaultdict[str, dict[Row, int]] = defaultdict(dict)
    for row in rows:
        if row.amount:
            sizes[row.amount.currency][row] = abs(row.amount.minor_units)
        else:
            for meter in meters & row.spends.keys():
                sizes[meter][row] = row.spends[meter]
    return list(sizes.values())


def _another_tool(rows: Rows, _: Table) -> Iterator[Row]:
    return _minority({row: row.call.tool for row in rows})


def _other_holds(rows: Rows, _: Table) -> Iterator[Row]:
    held = {row: " ".join(hold["name"] for hold in row.call.holds) for row in rows if row.is_open}
    return (row for row in _minority(held) if not {"another tool", "in doubt"} & set(row.odd))


def _minority(traits: dict[Row, str]) -> Iterator[Row]:
    counts = Counter(traits.values())
    most = max(counts.values(), default=0)
    return (row for row, trait in traits.items() if counts[trait] * 2 <= most)


_CHECKS: dict[str, Callable[[Rows, Table], Iterator[Row]]] = {
    "untrusted": _untrusted,
    "in doubt": _in_doubt,
    "duplicate": _duplicate,
    "check the address": _strange_address,
    "same resource": _same_resource,
    "largest": _largest,
    "another tool": _another_tool,
    "large": _large,
    "other holds": _other_holds,
}
