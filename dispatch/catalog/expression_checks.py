"""Finding, before any call, the expressions that would fail or could never be true."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, get_args, is_typeddict

from pydantic import TypeAdapter

from dispatch.catalog.problems import Place, Problem, suggestion, warning
from dispatch.policy.cel.expressions import TYPE_NAMES, Expression, ExpressionError, expression
from dispatch.policy.cel.syntax import Operation, Path
from dispatch.policy.facts import INSPECTED, VARIABLES

# The schema of each field of the variables that are the same for every tool.
FIELDS: dict[str, dict[str, dict[str, Any]]] = {
    name: {field: TypeAdapter(kind).json_schema() for field, kind in part.__annotations__.items()}
    for name, declared in VARIABLES.items()
    for part in (declared, *get_args(declared))
    if is_typeddict(part)
}
RESOURCE_VARIABLES = INSPECTED
CALL_VARIABLES = frozenset(VARIABLES) - INSPECTED
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "in")
_JSON_TYPES = {bool: {"boolean"}, str: {"string"}, int: {"integer", "number"}, float: {"integer", "number"}}
_COMBINED = ("allOf", "anyOf", "oneOf", "if", "$ref", "patternProperties", "dependentSchemas")


@dataclass(frozen=True)
class Slot:
    """A place in the file that holds an expression, and what is asked of it."""

    place: Place
    source: str
    gives: type | None = None

    def compiled(self) -> Expression | None:
        with suppress(ExpressionError):
            return expression(self.source)
        return None

    def own_problems(self) -> Iterator[Problem]:
        """Those that do not depend on a tool."""
        try:
            compiled = expression(self.source)
        except ExpressionError as error:
            yield Problem(self.place, str(error))
            return
        if self.gives and not compiled.can_give(self.gives):
            yield Problem(self.place, f"it must give {TYPE_NAMES[self.gives]}")
        for variable, name in sorted({path[:2] for path in compiled.syntax.reads if len(path) > 1}):
            if name not in FIELDS.get(variable, (name,)):
                yield Problem(self.place, f"{variable} has only {', '.join(FIELDS[variable])}, not {name}")
        for operation in compiled.syntax.operations:
            if len(operation.path) == 2:
                variable, name = operation.path
                yield from self._misfit(operation, FIELDS.get(variable, {}).get(name, {}))

    def problems_with(self, schema: dict[str, Any], variables: Collection[str]) -> Iterator[Problem]:
        """Those that it has with a tool that takes `schema` and gives it `variables`."""
        if (compiled := self.compiled()) is None:
            return
        for name in sorted(compiled.names.difference(variables)):
            why = (
                "needs an inspection that has found it" if name in RESOURCE_VARIABLES else "is not known here"
            )
            yield Problem(self.place, f"it reads {name}, which {why}")
        for path in sorted(compiled.syntax.reads):
            if path[0] == "args":
                yield from self._unreadable(path, schema, compiled.syntax.tested)
        for operation in compiled.syntax.operations:
            if operation.path[0] == "args":
                yield from self._misfit(operation, schema_at(schema, operation.path[1:]))
        if self.gives and self.source.strip() in (dotted := {".".join(p): p for p in compiled.syntax.reads}):
            path = dotted[self.source.strip()]
            types = _types(schema_at(schema, path[1:])) if path[0] == "args" else set()
            if types and not types & _JSON_TYPES.get(self.gives, types):
                yield Problem(self.place, f"it must give {TYPE_NAMES[self.gives]}, not {_either(types)}")

    def _unreadable(self, path: Path, schema: dict[str, Any], tested: set[Path]) -> Iterator[Problem]:
        for depth in range(1, len(path)):
            parent, name, shown = schema_at(schema, path[1:depth]), path[depth], ".".join(path[: depth + 1])
            known = parent.get("properties", {})
            if _types(parent) and "object" not in _types(parent):
                yield Problem(self.place, f"{shown} cannot exist: its parent is {_either(_types(parent))}")
                return
            if path[: depth + 1] in tested or any(keyword in parent for keyword in _COMBINED):
                continue
            if name not in known:
                message = f"{shown} is not in the input schema{suggestion(name, known)}"
                if is_closed(parent, top_level=depth == 1):
                    yield Problem(self.place, message)
                elif known:
                    yield warning(self.place, message)
                return
            if name not in parent.get("required", ()):
                yield warning(self.place, f"{shown} is optional, and reading it can fail; test has({shown})")

    def _misfit(self, operation: Operation, schema: dict[str, Any]) -> Iterator[Problem]:
        shown, literal, types = ".".join(operation.path), json.dumps(operation.literal), _types(schema)
        operator, value = operation.operator, operation.literal
        # Whole numbers arrive as ints, and CEL does no arithmetic across int and double.
        may_mix = "number" in types or ("integer" in types and isinstance(value, float))
        if operator in COMPARISONS and types and not types & _JSON_TYPES[type(value)]:
            fix = f"; write {literal} in {shown}" if types == {"array"} else ""
            yield Problem(self.place, f"{shown} is {_either(types)}, but is compared with {literal}{fix}")
        elif operator in ("==", "!=", "in") and value not in schema.get("enum", [value]):
            yield Problem(
                self.place, f"{shown} is never {literal}: it is one of {json.dumps(schema['enum'])}"
            )
        elif operator in ("+", "-", "*", "/") and isinstance(value, int | float) and may_mix:
            fix = f"write double({shown}) {operator} {float(value)}"
            yield Problem(self.place, f"arithmetic cannot mix whole numbers and fractions; {fix}")


def is_closed(schema: dict[str, Any], *, top_level: bool) -> bool:
    extra = schema.get("additionalProperties", schema.get("unevaluatedProperties", not top_level))
    return extra is False and not any(keyword in schema for keyword in _COMBINED)


def schema_at(schema: dict[str, Any], path: Path) -> dict[str, Any]:
    """What a schema says of the value at `path`; empty when it cannot be told."""
    found: Any = _followed(schema, schema)
    for name in path:
        found = _followed(found.get("properties", {}).get(name), schema)
    return dict(found)


def _followed(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(schema, dict):
        return {}
    if not str(schema.get("$ref")).startswith("#/") or "properties" in schema:
        return schema
    target: Any = root
    for part in schema["$ref"].split("/")[1:]:
        target = target.get(part) if isinstance(target, dict) else None
    return target if isinstance(target, dict) else {}


def _types(schema: dict[str, Any]) -> set[str]:
    declared = schema.get("type", [])
    return {declared} if isinstance(declared, str) else set(declared)


def _either(types: set[str]) -> str:
    return " or ".join(f"{'an' if name[0] in 'aeiou' else 'a'} {name}" for name in sorted(types))
