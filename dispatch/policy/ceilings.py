"""How much a grant lets through. It bounds every number in the arguments, since any may be an amount."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from dispatch.values.paths import Path, leaves, spell
from dispatch.values.strict import canonical

_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,40}(\.[0-9]{1,40})?\s*")
# Text that begins with an amount, such as "$12", "USD12", "1,200", "5 TB" or "1e9", and not with a date.
_AMOUNT = re.compile(
    r"\W*([A-Za-z]{3}\s?|[A-Za-z]{1,2}(\$|\.?\s)|(?i:rm|rs|rp|kr|fr))?\W?(?<![A-Za-z]-)"
    r"\d[\d.,'_]*([eE][-+]?\d+)?[^\d\s:-]*-*(\s|$)"
)
_NAMES_AN_AMOUNT = re.compile(
    r"amount|price|total|cost|fee(?!d)|limit|quantity|cents|sum$|size", re.IGNORECASE
)
_IDENTIFIER = re.compile(r"(^|_)(ids?|ID)$|[a-z]Ids?$")
# By field: the most that its numbers may add up to, or the currency that it must be. Also SAME.
Ceiling = Mapping[str, str]
EXACTLY = "="  # in place of fields: the only arguments that it lets through
SAME = "=="  # by field: switches, negative numbers and amounts in words, which must stay as they are


def exactly(arguments: dict[str, Any]) -> dict[str, str]:
    return {EXACTLY: canonical(arguments)}


def exact_arguments(ceiling: Ceiling | None) -> str:
    text = (ceiling or {}).get(EXACTLY, "")
    return text if text.startswith("{") else ""


def ceiling_of(arguments: dict[str, Any]) -> dict[str, str]:
    """The lowest that lets these arguments through."""
    sums: dict[str, Decimal] = defaultdict(Decimal)
    currencies: dict[str, set[str]] = defaultdict(set)
    same: dict[str, list[str]] = defaultdict(list)
    for path, value in leaves(arguments):
        if _is_unit(field := field_at(path)):
            currencies[field].add(str(value).upper())
        elif _IDENTIFIER.search(field.rpartition(".")[2]):
            continue
        elif (number := _number(value)) is not None and number >= 0:
            sums[field] += number
        elif number is not None or _is_switch_or_amount(field, value):
            same[field].append(str(value))
    units = {field: " ".join(sorted(codes)) for field, codes in currencies.items()}
    bounds = {field: f"{total:f}" for field, total in sums.items()} | units
    return bounds | {SAME: canonical(same)} if same else bounds


def is_within(ceiling: Ceiling | None, arguments: dict[str, Any], *, is_code: bool = False) -> bool:
    """An amount that is left out may mean all of it, so the same fields must be there."""
    if is_code or exact_arguments(ceiling):
        return ceiling == exactly(arguments)
    own, ceiling = ceiling_of(arguments), ceiling or {}
    return own.keys() == ceiling.keys() and all(
        Decimal(value) <= Decimal(ceiling[field]) if is_number(field) else value == ceiling[field]
        for field, value in own.items()
    )


def fields_of(ceiling: Ceiling) -> list[str]:
    return [*(field for field in ceiling if field != SAME), *json.loads(ceiling.get(SAME, "{}"))]


def field_at(path: Path) -> str:
    return spell(step for step in path if isinstance(step, str))


def is_number(field: str) -> bool:
    return field != SAME and not _is_unit(field)


def _is_unit(field: str) -> bool:
    return "currency" in field.rpartition(".")[2].lower()


def _is_switch_or_amount(field: str, value: object) -> bool:
    if not isinstance(value, str):
        return isinstance(value, bool)
    is_named = _NAMES_AN_AMOUNT.search(field.removesuffix(".value").rpartition(".")[2])
    return bool(is_named or _AMOUNT.match(value.lstrip()[:60])) or value.lower() in ("true", "false")


def _number(value: object) -> Decimal | None:
    is_plain = type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value))
    return Decimal(str(value)) if is_plain else None
