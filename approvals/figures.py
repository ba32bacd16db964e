"""Showing money as money, in arguments, diffs and a resource's facts."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from approvals.diffs import Change
from approvals.money import amount_of, amounts_in, field_of
from dispatch.catalog.in_force import Tool
from dispatch.values.money import Money
from dispatch.values.paths import Path
from secondkey_common.templatetags.inert import Figure

# A count may well move by one, as an amount of one cent does.
LEAST_TELLING = 100


def as_shown(value: Any, currency_at: Callable[[Path], str | None], path: Path = ()) -> Any:
    """The same value, with each amount in it written as money."""
    if isinstance(value, dict):
        return {key: as_shown(each, currency_at, (*path, key)) for key, each in value.items()}
    if isinstance(value, list):
        return [as_shown(each, currency_at, (*path, index)) for index, each in enumerate(value)]
    currency = currency_at(path) if type(value) is int else None
    return Figure(Money(value, currency)) if currency else value


class ResourceMoney:
    """Which fields of a resource are money: those under the tool's `money`, and those that surely are."""

    def __init__(self, tool: Tool, arguments: dict[str, Any], resource: Any) -> None:
        self._named = dict(tool.config.money)
        self._amount = amount_of(tool, arguments)
        own = resource.get("currency") if isinstance(resource, dict) else None
        if self._amount and own and str(own).upper() != self._amount.currency:
            self._amount = None
        marked = amounts_in(tool, arguments) if self._amount else {}
        self._named = {str(field_of(path)[-1]): each.currency for path, each in marked.items()} | self._named

    def currency_at(self, path: Path) -> str | None:
        name = next(reversed(field_of(path)), "")
        is_cents = self._amount and re.search(r"(^|_)cents$|[a-z]Cents$", str(name))
        return self._named.get(str(name)) or (self._amount.currency if self._amount and is_cents else None)

    def show(self, change: Change) -> Change:
        """A field that moves by exactly the call's amount is in the same units."""
        amount, sides = self._amount, (change.before, change.after)
        moved = abs(change.after - change.before) if all(type(side) is int for side in sides) else 0
        if amount and moved == amount.minor_units >= LEAST_TELLING:
            before, after = (Figure(Money(side, amount.currency)) for side in sides)
        else:
            before, after = (as_shown(side, self.currency_at, change.steps) for side in sides)
        return replace(change, before=before, after=after)
