"""jsonschema's validators, with the keywords that are wrong or unbounded in Python replaced."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from typing import Any

import jsonschema
from jsonschema import ValidationError

from dispatch.values.patterns import Undecided, matcher

# jsonschema makes its validator classes at run time, and has no public way to follow a $ref.
Validator = Any
Errors = Iterator[ValidationError]

MOST_CPU_SECONDS = 2
MOST_UNEVALUATED_ITEMS = 10_000
_deadline: ContextVar[float] = ContextVar("deadline", default=float("inf"))


@contextmanager
def bounded_time() -> Iterator[None]:
    """Unions inside a recursive schema can take exponential time. Past the limit, `Undecided` is raised."""
    token = _deadline.set(min(_deadline.get(), time.thread_time() + MOST_CPU_SECONDS))
    try:
        yield
    finally:
        _deadline.reset(token)


def _check_time() -> None:
    if time.thread_time() > _deadline.get():
        raise Undecided("checking it against the schema takes too long")


def _matches(pattern: str, text: str) -> bool:
    _check_time()
    return matcher(pattern)(text)


def enter(validator: Validator, subschema: Any) -> Validator:
    """The validator for a schema that is written inside this one."""
    resolver = validator._resolver
    if isinstance(subschema, dict) and (identifier := validator.ID_OF(subschema)):
        resolver = resolver.lookup(identifier).resolver
    return validator.evolve(schema=subschema, _resolver=resolver)


def follow(validator: Validator, reference: str) -> Validator:
    resolved = validator._resolver.lookup(reference)
    if not isinstance(resolved.contents, dict | bool):
        raise ValueError(f"$ref {reference!r} leads to something that is not a schema")
    return validator.evolve(schema=resolved.contents, _resolver=resolved.resolver)


def keywords(validator: Validator) -> dict[str, Any]:
    """What is in force in its schema: before 2019, a $ref silences its siblings."""
    schema = validator.schema
    if not isinstance(schema, dict):
        return {}
    if "$ref" in schema and "unevaluatedProperties" not in validator.VALIDATORS:
        return {"$ref": schema["$ref"]}
    return schema


def referred(validator: Validator) -> list[Validator]:
    schema = keywords(validator)
    names = (name for name in ("$ref", "$dynamicRef", "$recursiveRef") if name in validator.VALIDATORS)
    return [follow(validator, schema[name]) for name in names if name in schema]


def _applied(validator: Validator, instance: dict[str, Any]) -> Iterator[Validator]:
    """The other schemas that describe this same object."""
    schema = keywords(validator)
    yield from referred(validator)
    for branch in schema.get("allOf", ()):
        yield enter(validator, branch)
    for branch in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if (entered := enter(validator, branch)).is_valid(instance):
            yield entered
    if "if" in schema and "if" in validator.VALIDATORS:
        holds = enter(validator, schema["if"]).is_valid(instance)
        yield from (
            enter(validator, schema.get(name, True)) for name in (("if", "then") if holds else ("else",))
        )
    dependents = "dependentSchemas" if "dependentSchemas" in validator.VALIDATORS else "dependencies"
    for name, dependent in schema.get(dependents, {}).items():
        if name in instance and isinstance(dependent, dict):
            yield enter(validator, dependent)


def _unnamed(instance: dict[str, Any], schema: dict[str, Any]) -> list[str]:
    named, patterns = schema.get("properties", ()), schema.get("patternProperties", ())
    return [key for key in instance if key not in named and not any(_matches(p, key) for p in patterns)]


def unevaluated(validator: Validator, instance: dict[str, Any]) -> list[str]:
    """The keys that neither this schema nor any that it applies has a word for."""
    schema = keywords(validator)
    left = [] if "additionalProperties" in schema else _unnamed(instance, schema)
    for other in _applied(validator, instance) if left else ():
        still = set() if "unevaluatedProperties" in keywords(other) else set(unevaluated(other, instance))
        left = [key for key in left if key in still]
    return left


def _check_others(validator: Validator, subschema: Any, instance: dict[str, Any], keys: list[str]) -> Errors:
    for key in keys:
        if subschema is False:
            yield ValidationError("", path=[key], instance=instance[key])
        else:
            yield from validator.descend(instance[key], subschema, path=key)


def _additional_properties(validator: Validator, subschema: Any, instance: Any, schema: Any) -> Errors:
    if isinstance(instance, dict):
        yield from _check_others(validator, subschema, instance, _unnamed(instance, schema))


def _unevaluated_properties(validator: Validator, subschema: Any, instance: Any, _: Any) -> Errors:
    if isinstance(instance, dict):
        yield from _check_others(validator, subschema, instance, unevaluated(validator, instance))


def _pattern_properties(validator: Validator, patterns: dict[str, Any], instance: Any, _: Any) -> Errors:
    for pattern, subschema in patterns.items() if isinstance(instance, dict) else ():
        keys = [key for key in instance if _matches(pattern, key)]
        yield from _check_others(validator, subschema, instance, keys)


def _properties(validator: Validator, properties: dict[str, Any], instance: Any, _: Any) -> Errors:
    """The original loses the path of a property whose schema is `false`."""
    for name, subschema in properties.items() if isinstance(instance, dict) else ():
        if name in instance:
            yield from _check_others(validator, subschema, instance, [name])


def _property_names(validator: Validator, subschema: Any, instance: Any, _: Any) -> Errors:
    for key in instance if isinstance(instance, dict) else ():
        if not enter(validator, subschema).is_valid(key):
            yield ValidationError("", path=[key])


def _required(_: Validator, names: list[str], instance: Any, __: Any) -> Errors:
    if isinstance(instance, dict):
        yield from (ValidationError("", path=[name]) for name in names if name not in instance)


def _pattern(_: Validator, pattern: str, instance: Any, __: Any) -> Errors:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError("")


def _multiple_of(validator: Validator, step: float, instance: Any, _: Any) -> Errors:
    """In decimal, where 19.99 is a multiple of 0.01."""
    if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
        yield ValidationError("")


def _hashable(value: Any) -> Any:
    if isinstance(value, dict):
        return frozenset((key, _hashable(child)) for key, child in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return (bool, value) if isinstance(value, bool) else value


def _unique_items(_: Validator, wanted: bool, instance: Any, __: Any) -> Errors:
    """The original compares every pair of objects."""
    if wanted and isinstance(instance, list) and len(set(map(_hashable, instance))) < len(instance):
        yield ValidationError("")


def _for_short_arrays(stock: Callable[..., Errors]) -> Callable[..., Errors]:
    """The original takes quadratic time, with no step at which the clock is looked at."""

    def check(validator: Validator, subschema: Any, instance: Any, schema: Any) -> Errors:
        if isinstance(instance, list) and len(instance) > MOST_UNEVALUATED_ITEMS:
            raise Undecided(f"an array here may have at most {MOST_UNEVALUATED_ITEMS} items")
        return stock(validator, subschema, instance, schema)

    return check


_REPLACED: dict[str, Callable[..., Errors]] = {
    "additionalProperties": _additional_properties,
    "multipleOf": _multiple_of,
    "pattern": _pattern,
    "patternProperties": _pattern_properties,
    "properties": _properties,
    "propertyNames": _property_names,
    "required": _required,
    "unevaluatedProperties": _unevaluated_properties,
    "uniqueItems": _unique_items,
}


def _evolve(self: Validator, *, schema: Any, _resolver: Any = None) -> Validator:
    """The original goes back to a stock validator, and so to `re`, wherever it meets a $schema."""
    _check_time()
    dialect = dialect_of(schema) if isinstance(schema, dict) and "$schema" in schema else type(self)
    return dialect(schema, registry=self._registry, _resolver=_resolver or self._resolver)


def _mended(stock: Validator) -> Validator:
    replaced = {name: check for name, check in _REPLACED.items() if name in stock.VALIDATORS}
    if "unevaluatedItems" in stock.VALIDATORS:
        replaced["unevaluatedItems"] = _for_short_arrays(stock.VALIDATORS["unevaluatedItems"])
    dialect = jsonschema.validators.extend(stock, replaced)  # type: ignore[no-untyped-call]
    dialect.evolve = _evolve
    return dialect


_DIALECTS = {
    "draft-04": _mended(jsonschema.Draft4Validator),
    "draft-06": _mended(jsonschema.Draft6Validator),
    "draft-07": _mended(jsonschema.Draft7Validator),
    "draft/2019-09": _mended(jsonschema.Draft201909Validator),
    "draft/2020-12": _mended(jsonschema.Draft202012Validator),
}

# Every word that some dialect knows: those that check, and those that assist or only describe.
KEYWORDS = frozenset(
    {name for dialect in _DIALECTS.values() for name in dialect.VALIDATORS}
    | {"then", "else", "minContains", "maxContains", "$defs", "definitions", "$schema", "$id", "id"}
    | {"$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary", "$comment", "title", "description"}
    | {"default", "examples", "deprecated", "readOnly", "writeOnly"}
    | {"contentEncoding", "contentMediaType", "contentSchema"}
)


def dialect_of(schema: dict[str, Any]) -> Validator:
    """ValueError if its $schema is not a known one."""
    address = str(schema.get("$schema", "draft/2020-12"))
    name = re.sub(r"^https?://json-schema\.org/|/?schema#?$", "", address) or "draft/2020-12"
    if name not in _DIALECTS:
        raise ValueError(f"$schema {address!r} is not supported; use one of {', '.join(_DIALECTS)}")
    return _DIALECTS[name]
