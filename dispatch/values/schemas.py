"""JSON Schemas: checked when a catalog is applied, and never reaching outside themselves."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from itertools import chain, islice
from typing import Any

import jsonschema_rs
from referencing import Registry
from referencing.exceptions import Unresolvable

from dispatch.values.dialects import (
    Validator,
    bounded_time,
    dialect_of,
    enter,
    keywords,
    referred,
    unevaluated,
)
from dispatch.values.faults import UNEXPECTED, Fault, faults_in
from dispatch.values.money import is_currency
from dispatch.values.names import field_aliases
from dispatch.values.paths import Path, shorten, spell
from dispatch.values.patterns import Undecided, matcher
from dispatch.values.subschemas import IN_PLACE, subschemas

MOST_ERRORS = 10
MONEY = "x-money"
_TYPES = 'string, integer, number, boolean, array, object and "null" (in quotes)'


class SchemaError(ValueError):
    """The schema itself cannot be used."""


class Schema:
    def __init__(self, document: dict[str, Any]) -> None:
        self.document = document
        try:
            dialect = dialect_of(document)
            _check_form(dialect, document)
            # An empty registry, because jsonschema's default one fetches what it does not have.
            self.validator: Validator = dialect(document, registry=Registry())
            self._every_part = _checked_parts(self.validator)
        except Unresolvable as error:
            raise SchemaError(
                f"$ref {error.ref!r} is not in this schema, and nothing is ever fetched"
            ) from None
        except RecursionError:
            raise SchemaError("it is nested too deeply") from None
        except ValueError as error:
            raise SchemaError(str(error)) from None

    def errors(self, value: Any, aliases: Mapping[str, str] | None = None) -> list[str]:
        """What a model must change, a line for each. Empty when the value is valid."""
        try:
            faults = self.faults(value, MOST_ERRORS + 1)
        except Undecided as reason:
            return [f"the value was not accepted, because {reason}; send something shorter or simpler"]
        lines = list(dict.fromkeys(str(fault.under(aliases or {})) for fault in faults[:MOST_ERRORS]))
        return [*lines, "and there are more"] if len(faults) > MOST_ERRORS else lines

    def faults(self, value: Any, most: int) -> list[Fault]:
        """Raises `Undecided` when checking would take too long."""
        try:
            with bounded_time():
                return list(islice(self._faults(value), most))
        except RecursionError:
            raise Undecided("it is nested too deeply to check") from None

    def _faults(self, value: Any) -> Iterator[Fault]:
        return faults_in(self.validator.iter_errors(value))


class InputSchema(Schema):
    """A tool's arguments: an object, with no fields but those that the schema provides for."""

    @cached_property
    def parts(self) -> list[dict[str, Any]]:
        """Every schema that may describe the top level."""
        return [keywords(part) for part in _in_place(self.validator, ())]

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.get("properties", ())))

    @cached_property
    def aliases(self) -> dict[str, str]:
        """What listings call the fields, at any depth, whose own names some provider refuses."""
        return field_aliases(self.field_names)

    @cached_property
    def field_names(self) -> set[str]:
        """At any depth."""
        held = (part.get(keyword) for part in self._every_part for keyword in ("properties", "required"))
        return {str(name) for each in held if isinstance(each, dict | list) for name in each}

    @cached_property
    def money_marks(self) -> list[Any]:
        return [part[MONEY] for part in self._every_part if MONEY in part]

    def at(self, path: Path) -> list[dict[str, Any]]:
        """Every schema that may describe the value at this path."""
        parts = _in_place(self.validator, ())
        for step in path:
            held = [enter(part, each) for part in parts for each in _held_at(keywords(part), step)]
            parts = [inner for part in held for inner in _in_place(part, ())]
        return [part.schema for part in parts if isinstance(part.schema, dict)]

    def defaults_to_null(self, path: Path) -> bool:
        defaults = [schema["default"] for schema in self.at(path) if "default" in schema]
        return bool(defaults) and all(default is None for default in defaults)

    def currency_at(self, path: Path) -> str | None:
        """Of a value marked as money. None too if the alternatives of a union disagree."""
        parts = self.at(path) if self.money_marks else []
        marks = {part[MONEY].upper() for part in parts if is_currency(part.get(MONEY))}
        return marks.pop() if len(marks) == 1 else None

    @cached_property
    def _only_required(self) -> set[str]:
        """Refusing a field that is required, though never described, would leave no way to call the tool."""
        return {name for part in self.parts for name in part.get("required", ())} - set(self.names)

    def _faults(self, value: Any) -> Iterator[Fault]:
        if not isinstance(value, dict):
            return iter([Fault((), "type", ["object"], value)])
        is_closed = "unevaluatedProperties" not in keywords(self.validator)
        extra = unevaluated(self.validator, value) if is_closed else []
        faults = super()._faults(value)
        if not extra:
            return faults
        if (first := next(faults, None)) is not None:
            # A described field is left over only because its form failed, which is the thing to report.
            extra, faults = [key for key in extra if key not in self.names], chain([first], faults)
        unknown = (key for key in extra if key not in self._only_required)
        return chain((Fault((key,), UNEXPECTED[0], self.names, value[key]) for key in unknown), faults)


def input_schema(document: dict[str, Any]) -> InputSchema:
    schema = InputSchema(document)
    types = document.get("type", "object")
    if "object" not in (types if isinstance(types, list) else [types]):
        raise SchemaError("arguments are always an object, so the top level's type must be object")
    return schema


@cache
def _meta_validator(dialect: Validator) -> jsonschema_rs.Validator:
    # A hundred times quicker than jsonschema's own check, which tells in a catalog of thousands.
    return jsonschema_rs.validator_for(dialect.META_SCHEMA, validate_formats=False, offline=True)


def _check_form(dialect: Validator, schema: Any) -> None:
    if error := next(_meta_validator(dialect).iter_errors(schema), None):
        keyword = error.instance_path[-1] if error.instance_path else ""
        message = shorten(error.message, 200)
        if keyword == "type" and isinstance(error.kind, jsonschema_rs.ValidationErrorKind.AnyOf):
            message = f"must be one of {_TYPES}, or a list of them"
        elif keyword == "required" and isinstance(error.instance, bool):
            message = "list the required fields beside `properties`, as in required: [order]"
        raise SchemaError(f"{spell(error.instance_path)}: {message}")


def _checked_parts(root: Validator) -> list[dict[str, Any]]:
    """Find now what would otherwise fail in the middle of a call."""
    seen: dict[int, dict[str, Any]] = {}
    waiting = [root]
    while waiting:
        part = waiting.pop()
        if not isinstance(part.schema, dict) or id(part.schema) in seen:
            continue
        seen[id(part.schema)] = part.schema
        for pattern in (part.schema.get("pattern", ""), *part.schema.get("patternProperties", ())):
            try:
                matcher(pattern)
            except ValueError:
                raise SchemaError(f"the pattern {pattern!r} is not an ECMA-262 regular expression") from None
        for target in referred(part):
            if id(target.schema) not in seen:
                _check_form(type(target), target.schema)  # it may be where the meta-schema does not look
            waiting.append(target)
            _in_place(part, ())
        waiting.extend(enter(part, held) for held in subschemas(part.schema))
    return list(seen.values())


def _held_at(schema: dict[str, Any], step: str | int) -> list[dict[str, Any]]:
    if isinstance(step, str):
        held = schema.get("properties", {}).get(step, schema.get("additionalProperties"))
    else:
        held = None if "prefixItems" in schema else schema.get("items")
    return [held] if isinstance(held, dict) else []


def _in_place(
    part: Validator, around: tuple[int, ...], found: dict[int, Validator] | None = None
) -> list[Validator]:
    found = {} if found is None else found
    if id(part.schema) in around:
        raise SchemaError("a $ref leads back to itself without ever going into the value")
    if id(part.schema) not in found:
        found[id(part.schema)] = part
        held = subschemas({name: value for name, value in keywords(part).items() if name in IN_PLACE})
        for other in (*referred(part), *(enter(part, schema) for schema in held)):
            _in_place(other, (*around, id(part.schema)), found)
    return list(found.values())
