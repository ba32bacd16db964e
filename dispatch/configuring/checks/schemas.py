"""The parts of a hand-written schema that look like checks and are none."""

import json
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from dispatch.catalog.in_force import Tool
from dispatch.catalog.problems import Place, Problem, is_near_miss, some, warning
from dispatch.values.dialects import KEYWORDS, Validator
from dispatch.values.patterns import Undecided
from dispatch.values.subschemas import IN_PLACE, placed_subschemas

# Each is a slip away from a keyword, and has a meaning of its own.
ORDINARY_WORDS = {"anchor", "comment", "cost", "example", "note", "num", "schema", "vocabulary", "when"}
# What other schema languages call a keyword, in lower case.
OTHER_NAMES = {
    **dict.fromkeys(("max", "maxvalue"), "maximum"),
    **dict.fromkeys(("min", "minvalue"), "minimum"),
    "maxlen": "maxLength",
    "minlen": "minLength",
    "property": "properties",
    "regex": "pattern",
}
_BY_LOWER_CASE = {keyword.lower(): keyword for keyword in sorted(KEYWORDS)}
# The keywords that judge a value with no other schema's help.
_PLAIN_CHECKS = {
    *("type", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
}
# A value of any other type passes these keywords unchecked.
_APPLIES_TO = {
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), "number"),
    **dict.fromkeys(("minLength", "maxLength", "pattern"), "string"),
    **dict.fromkeys(("items", "prefixItems", "minItems", "maxItems", "uniqueItems"), "array"),
    **dict.fromkeys(("contains", "minContains", "maxContains", "unevaluatedItems"), "array"),
    **dict.fromkeys(("properties", "required", "minProperties", "maxProperties", "propertyNames"), "object"),
    **dict.fromkeys(("additionalProperties", "patternProperties", "unevaluatedProperties"), "object"),
    **dict.fromkeys(("dependentRequired", "dependentSchemas"), "object"),
}


def schema_problems(tools: list[Tool]) -> Iterator[Problem]:
    for tool in tools:
        for key in tool.kind.own_schemas():
            if schema := getattr(tool, key):
                yield from _problems(schema.document, schema.validator, ("tools", tool.name, key), {})


def _problems(
    schema: dict[str, Any], validator: Validator, place: Place, around: dict[str, Any]
) -> Iterator[Problem]:
    """`around` holds the checks that the enclosing schemas make of the same value."""
    for word in schema:
        if word not in KEYWORDS and not word.startswith("x-"):
            meant = _keyword_meant(word)
            message = f"{word} is not JSON Schema, so it checks nothing"
            if meant:
                yield Problem((*place, word), f"{message}; did you mean {meant}?")
            else:
                yield warning((*place, word), message)
    yield from _misnamed_required(schema, place)
    checks = around | {key: schema[key] for key in _PLAIN_CHECKS & schema.keys()}
    yield from _inapplicable(schema, checks.get("type"), place)
    for keyword in ("enum", "const"):
        if keyword in schema:
            values = schema["enum"] if keyword == "enum" else [schema["const"]]
            yield from _impossible(values, validator.evolve(schema=checks), (*place, keyword))
    for steps, inner in placed_subschemas(schema):
        yield from _problems(inner, validator, (*place, *steps), checks if steps[0] in IN_PLACE else {})


@lru_cache(maxsize=1024)
def _keyword_meant(word: str) -> str | None:
    folded = word.lower().replace("_", "").replace("-", "").replace(" ", "")
    if folded in ORDINARY_WORDS:
        return None
    if known := _BY_LOWER_CASE.get(folded) or OTHER_NAMES.get(folded):
        return known
    near = get_close_matches(folded, _BY_LOWER_CASE, n=1, cutoff=0.85)
    near += [keyword for keyword in _BY_LOWER_CASE if is_near_miss(folded, keyword)]
    return _BY_LOWER_CASE[near[0]] if near else None


def _inapplicable(
    schema: dict[str, Any], declared: str | list[str] | None, place: Place
) -> Iterator[Problem]:
    types = [declared] if isinstance(declared, str) else declared or []
    possible = {"number" if each == "integer" else each for each in types}
    for keyword in schema:
        if types and (needed := _APPLIES_TO.get(keyword)) and needed not in possible:
            message = (
                f"{keyword} applies only to {needed}s, so it checks nothing of type {' or '.join(types)}"
            )
            yield Problem((*place, keyword), message)


def _misnamed_required(schema: dict[str, Any], place: Place) -> Iterator[Problem]:
    described, required = schema.get("properties", {}), schema.get("required", [])
    if not (isinstance(described, dict) and isinstance(required, list)):
        return
    for index, name in enumerate(required):
        for other in described if isinstance(name, str) and name not in described else ():
            if other not in required and is_near_miss(name, other):
                message = f"{name} is not under properties, so {other} stays optional; did you mean {other}?"
                yield Problem((*place, "required", index), message)


def _impossible(values: Any, checks: Validator, place: Place) -> Iterator[Problem]:
    if values == []:
        yield Problem(place, "it is empty, so no value can pass")
    failed = {}
    for value in values if isinstance(values, list) else ():
        with suppress(Undecided):
            if error := next(checks.iter_errors(value), None):
                failed[json.dumps(value, ensure_ascii=False)] = error
    if not failed:
        return
    first = next(iter(failed.values()))
    cause = f"{some(failed)} cannot meet {first.validator}: {first.validator_value}"
    if first.validator == "type" and "string" in first.validator_value:
        cause += "; put '...' around text"
    if len(failed) == len({json.dumps(value, ensure_ascii=False) for value in values}):
        yield Problem(place, f"no value can match it: {cause}")
    else:
        # A list of forbidden values lets through whichever of them it has wrong.
        yield Problem(place, cause, is_warning=place[-2] != "not")
