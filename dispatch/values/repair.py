"""Mending what models really send, where the schema leaves no doubt and nothing is lost.

Only a value that the schema refuses is ever touched, so valid arguments always pass unchanged.
"""

import copy
from collections.abc import Callable
from typing import Any

from dispatch.values.dialects import bounded_time
from dispatch.values.faults import Fault
from dispatch.values.paths import Path, spell, type_name
from dispatch.values.patterns import Undecided
from dispatch.values.schemas import Schema
from dispatch.values.slips import MOST_LAYERS, mended_value
from dispatch.values.strict import StrictError, check

Arguments = dict[str, Any]

MOST_REPAIRS = 1000


def repair(arguments: Arguments, schema: Schema) -> tuple[Arguments, list[str]]:
    """Read a string as JSON where the schema wants what that JSON is: "5" for an integer, say."""
    notes: list[str] = []
    with bounded_time():
        for _ in range(MOST_LAYERS):
            changes = dict(
                change for fault in _faults(arguments, schema) for change in _reading(fault, schema)
            )
            if not changes:
                break
            arguments = copy.deepcopy(arguments)
            for path, value in changes.items():
                _holder(arguments, path)[path[-1]] = value
                notes.append(f"{spell(path)}: read the string as {type_name(value)}")
    return arguments, notes


def drop_optional_nulls(
    arguments: Arguments, schema: Schema, means_absent: Callable[[Path], bool] = lambda _: True
) -> tuple[Arguments, list[str]]:
    """Models say null for a field that they would leave out. Under a strict export they must."""
    dropped = [path for path in optional_nulls(arguments, schema) if means_absent(path)]
    notes = [f"{spell(path)}: read null as left out" for path in dropped]
    return _without(arguments, dropped) if dropped else arguments, notes


def optional_nulls(arguments: Arguments, schema: Schema) -> list[Path]:
    """The fields that are null, may not be, and may be left out."""
    with bounded_time():
        refused = (path for fault in _faults(arguments, schema) for path in _null_fields(fault))
        nulls = list(dict.fromkeys(refused))
        if not nulls:
            return []
        missing = {f.path for f in _faults(_without(arguments, nulls), schema) if f.keyword == "required"}
    return [path for path in nulls if path not in missing]


def _null_fields(fault: Fault) -> list[Path]:
    """The null fields that are the whole fault. In a union, those of a form with no other fault."""
    is_spelled = fault.keyword == "type" and fault.found in ("null", "None") and "null" not in fault.expected
    if fault.found is None or is_spelled:
        return [fault.path] if fault.path and isinstance(fault.path[-1], str) else []
    for form in fault.expected if fault.keyword == "anyOf" else ():
        if all(found := [_null_fields(each) for each in form]):
            return [path for paths in found for path in paths]
    return []


def _faults(arguments: Arguments, schema: Schema) -> list[Fault]:
    try:
        return schema.faults(arguments, MOST_REPAIRS)
    except Undecided:
        return []  # validation will refuse them, and say why


def _reading(fault: Fault, schema: Schema) -> list[tuple[Path, Any]]:
    if not isinstance(fault.found, str) or fault.keyword not in ("type", "enum", "const"):
        return []
    try:
        value, _ = mended_value(fault.found)
        check(value, fault.path)
    except StrictError:
        return []
    if fault.keyword == "type":
        fits = any(schema.validator.is_type(value, name) for name in fault.expected)
    else:
        choices = fault.expected if fault.keyword == "enum" else [fault.expected]
        fits = any(type(choice) is type(value) and choice == value for choice in choices)
    return [(fault.path, value)] if fits else []


def _holder(value: Any, path: Path) -> Any:
    for step in path[:-1]:
        value = value[step]
    return value


def _without(arguments: Arguments, paths: list[Path]) -> Arguments:
    arguments = copy.deepcopy(arguments)
    for path in paths:
        del _holder(arguments, path)[path[-1]]
    return arguments
