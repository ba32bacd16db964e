"""What is wrong with a value, said so that a model can mend it. The value itself is never quoted."""

import difflib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from jsonschema import ValidationError

from dispatch.values.paths import Path, shorten, spell, type_name
from dispatch.values.strict import compact

UNEXPECTED = ("additionalProperties", "unevaluatedProperties")
_DEMANDS = {
    "const": "must be {}",
    "contains": "must contain an item that fits {}",
    "dependentRequired": "if it has one of these fields, it needs those listed with it: {}",
    "enum": "must be one of {}",
    "exclusiveMaximum": "must be less than {}",
    "exclusiveMinimum": "must be more than {}",
    "maxItems": "must have at most {} items",
    "maxLength": "must be at most {} characters long",
    "maxProperties": "must have at most {} fields",
    "maximum": "must be at most {}",
    "minItems": "must have at least {} items",
    "minLength": "must be at least {} characters long",
    "minProperties": "must have at least {} fields",
    "minimum": "must be at least {}",
    "multipleOf": "must be a multiple of {}",
    "not": "must not fit {}",
    "pattern": "must match the pattern {}",
    "propertyNames": "is not an allowed name; names must fit {}",
    "required": "is required",
    "uniqueItems": "must not repeat an item",
    "oneOf": "fits more than one of the allowed forms, and must fit exactly one",
}


@dataclass(frozen=True)
class Fault:
    path: Path
    keyword: str
    # The keyword's value. For `type`, a list; for an unexpected field, the known ones; for a union in
    # which no form fits, the faults of each form.
    expected: Any
    found: Any

    def __str__(self) -> str:
        return f"{spell(self.path)}: {self._demand()}"

    def under(self, aliases: Mapping[str, str]) -> "Fault":
        """With fields named as the model was shown them."""
        expected = self.expected
        if self.keyword in UNEXPECTED:
            expected = [aliases.get(name, name) for name in expected]
        elif self.keyword == "dependentRequired":
            expected = {aliases.get(k, k): [aliases.get(n, n) for n in v] for k, v in expected.items()}
        elif self.keyword == "anyOf":
            expected = [[fault.under(aliases) for fault in form] for form in expected]
        return replace(self, path=path_under(self.path, aliases), expected=expected)

    def _demand(self) -> str:
        if self.keyword == "type":
            return f"must be of type {' or '.join(self.expected)}, not {type_name(self.found)}"
        if self.keyword in UNEXPECTED:
            return f"is not a known field; {self._known_fields()}"
        if self.keyword == "anyOf":
            firsts = " | ".join(str(faults[0]) for faults in self.expected)
            return shorten(f"fits none of the allowed forms ({firsts})", 600)
        if self.expected is False or not self.keyword:
            return "has more items than are allowed" if "tems" in self.keyword else "is not allowed"
        expected = self.expected if self.keyword == "pattern" else compact(self.expected)
        return _DEMANDS.get(self.keyword, f"must satisfy {self.keyword} {{}}").format(shorten(expected, 400))

    def _known_fields(self) -> str:
        name = shorten(str(self.path[-1]))
        if name in self.expected:
            return "it does not go with the others as they were sent"
        if close := difflib.get_close_matches(name, self.expected, n=1):
            return f"did you mean {close[0]}?"
        return f"remove it (known: {shorten(', '.join(self.expected), 400) or 'none'})"


def path_under(path: Path, aliases: Mapping[str, str]) -> Path:
    return tuple(aliases.get(step, step) if isinstance(step, str) else step for step in path)


def faults_in(errors: Iterable[ValidationError]) -> Iterator[Fault]:
    for error in errors:
        path, keyword = tuple(error.absolute_path), str(error.validator or "")
        expected: Any = error.validator_value
        schema = error.schema if isinstance(error.schema, dict) else {}
        if error.context:
            yield from _union_faults(error, path)
            continue
        if keyword == "type" and isinstance(expected, str):
            expected = [expected]
        elif keyword in UNEXPECTED:
            expected = list(schema.get("properties", ()))
        elif keyword in ("minimum", "maximum") and schema.get(f"exclusive{keyword.title()}") is True:
            keyword = f"exclusive{keyword.title()}"  # draft 4's spelling
        yield Fault(path, keyword, expected, error.instance)


def _union_faults(error: ValidationError, path: Path) -> list[Fault]:
    """The faults of the one form that was evidently meant, if there is one."""
    by_form: dict[Any, list[Fault]] = {}
    for inner in error.context:
        form = inner.relative_schema_path[0] if inner.relative_schema_path else None
        by_form.setdefault(form, []).extend(faults_in([inner]))
    forms = list(by_form.values())

    def wrong_types(faults: list[Fault]) -> list[str]:
        return [name for f in faults if f.keyword == "type" and f.path == path for name in f.expected]

    def wrong_tag(faults: list[Fault]) -> bool:
        tags = (f for f in faults if f.keyword == "const" or (f.keyword == "enum" and len(f.expected) == 1))
        return any(len(f.path) == len(path) + 1 and f.found is not None for f in tags)

    typed = [faults for faults in forms if not wrong_types(faults)]
    if not typed:
        types = dict.fromkeys(name for faults in forms for name in wrong_types(faults))
        return [Fault(path, "type", list(types), error.instance)]
    meant = [faults for faults in typed if not wrong_tag(faults)] or typed
    if len(meant) == 1:
        return meant[0]
    return [Fault(path, "anyOf", meant, error.instance)]
