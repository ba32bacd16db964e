"""CEL, wrapped so that it fails closed.

The binding returns errors as truthy values, cuts strings at NUL, and orders maps differently in each process.
"""

import math
import re
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_encoders, ext_lists, ext_math, ext_optional, ext_strings

from dispatch.policy import facts
from dispatch.policy.cel.functions import BAD_CURRENCY, UNCOMPARABLE_PATHS, merge, money, path_within
from dispatch.policy.cel.syntax import read_syntax
from dispatch.policy.facts import Facts, Timestamp
from dispatch.values.shell import functions as shell
from dispatch.values.shell.syntax import UNKNOWABLE

_OBJECT = cel.Type.Map(cel.Type.STRING, cel.Type.DYN)
_TYPES: dict[Any, cel.Type] = {
    Any: cel.Type.DYN,
    str | None: cel.Type.STRING,
    Timestamp: cel.Type.TIMESTAMP,
    list[str]: cel.Type.List(cel.Type.STRING),
}
VARIABLES = {
    **{name: _TYPES.get(declared, _OBJECT) for name, declared in facts.VARIABLES.items()},
    # Only for expressions that judge a tool's answer.
    "result": cel.Type.DYN,
    "response": _OBJECT,
}
TYPE_NAMES = {bool: "true or false", int: "a whole number", str: "a string", dict: "a map", list: "a list"}
_OPERATORS = {"=": "==", "and": "&&", "or": "||"}
_STATIC_TYPES = {"BOOL": bool, "INT": int, "UINT": int, "STRING": str, "MAP": dict, "LIST": list}
# The binding fixes this, for all the loops of one evaluation together.
LOOP_STEPS = 10_000
TOO_MANY_STEPS = f"its loops reach the limit of {LOOP_STEPS:,} steps"
# The binding's messages can quote values, so only these phrases are passed on.
_SAFE_CAUSES = re.compile(
    "divide by zero|modulus by zero|(?:integer|timestamp|duration) overflow|invalid regular expression"
    "|cannot convert [a-z]+ to [a-z]+|Index error|[A-Z][a-z]+ conversion failed"
    f"|{re.escape(BAD_CURRENCY)}|{re.escape(UNCOMPARABLE_PATHS)}|{UNKNOWABLE}"
)
_TEXT, _TEXTS = cel.Type.STRING, cel.Type.List(cel.Type.STRING)
# Each with what it gives, and what it takes.
_FUNCTIONS: list[tuple[Callable[..., Any], cel.Type, list[cel.Type]]] = [
    (merge, _OBJECT, [_OBJECT, _OBJECT]),
    (money, _TEXT, [cel.Type.INT, _TEXT]),
    (path_within, cel.Type.BOOL, [_TEXT, _TEXT]),
    (shell.commands, cel.Type.List(_TEXTS), [_TEXT]),
    (shell.redirections, cel.Type.List(_OBJECT), [_TEXT]),
    (shell.paths_in, _TEXTS, [_OBJECT]),
    (shell.is_parsable, cel.Type.BOOL, [_TEXT]),
    (shell.is_literal, cel.Type.BOOL, [_TEXT]),
    (shell.is_harmless, cel.Type.BOOL, [_TEXTS]),
]


class ExpressionError(Exception):
    """An expression cannot be compiled or has no answer. The message holds no values."""


class Expression:
    def __init__(self, source: str) -> None:
        self.source = source
        try:
            self._compiled = _environment().compile(source)
        except (RuntimeError, TypeError) as error:
            raise ExpressionError(_compile_fault(str(error), source)) from None
        self.syntax = read_syntax(self._compiled.serialize())
        self.names = frozenset(path[0] for path in self.syntax.reads)

    def can_give(self, expected: type) -> bool:
        """False when the compiler already knows that the answer has another type."""
        name = self._compiled.return_type().name().partition("<")[0]
        return name == "DYN" or _STATIC_TYPES.get(name) is expected

    def evaluate(
        self, variables: Mapping[str, Any], expect: type | None = None, memo: dict[object, Any] | None = None
    ) -> Any:
        """`memo` keeps conversions and answers by the identity of the values read, which must not change."""
        memo = {} if memo is None else memo
        read = {name: variables[name] for name in sorted(self.names) if name in variables}
        key = tuple((name, id(value)) for name, value in read.items())
        try:
            if key not in memo:
                data = {name: _variable(name, value, memo) for name, value in read.items()}
                memo[key] = _environment().Activation(data)
            if (self, key) not in memo:
                answer = self._compiled.eval(memo[key])
                memo[self, key] = answer.type() == cel.Type.ERROR, answer.plain_value()
        except (RuntimeError, ValueError, TypeError, OverflowError) as error:
            raise ExpressionError(self._fault(str(error))) from None
        failed, value = memo[self, key]
        if failed:
            raise ExpressionError(self._fault(str(value)))
        value = _to_json(value)
        if expect is not None and type(value) is not expect:
            raise ExpressionError(f"it must give {TYPE_NAMES.get(expect, expect.__name__)}")
        return value

    def _fault(self, text: str) -> str:
        if found := re.match(r'UNKNOWN: No value with name "(\w+)"', text):
            return f"it reads {found[1]}, and this call has none"
        if found := re.match(r'NOT_FOUND: Key not found in map : "(.*)"', text):
            paths = sorted(path[: path.index(found[1]) + 1] for path in self.syntax.reads if found[1] in path)
            return f"{'.'.join(paths[0])} is missing" if paths else "it reads a field that is missing"
        if found := re.match(r"UNKNOWN: No matching overloads found : (\S+?)(\([\w, .<>]*\))", text):
            return f"{found[1].strip('_@')} cannot be applied to {found[2]}"
        if re.match(r"\w+: Iteration budget exceeded", text):
            return TOO_MANY_STEPS
        if found := _SAFE_CAUSES.search(text):
            return found[0][0].lower() + found[0][1:]
        return "it cannot be evaluated with these values"


@lru_cache(maxsize=20_000)
def expression(source: str) -> Expression:
    return Expression(source)


def evaluate(source: str, facts: Facts, expect: type) -> Any:
    return expression(source).evaluate(facts.variables, expect, facts.memo)


def reads_resource(source: str | None) -> bool:
    return source is not None and not expression(source).names.isdisjoint(facts.INSPECTED)


@cache
def _environment() -> cel.Env:
    return cel.NewEnv(
        variables=VARIABLES,
        extensions=[
            ext_bindings.ExtBindings(),
            ext_encoders.ExtEncoders(),
            ext_lists.ExtLists(),
            ext_math.ExtMath(),
            ext_optional.ExtOptional(),
            ext_strings.ExtStrings(),
        ],
        functions=[
            cel.FunctionDecl(impl.__name__, [cel.Overload(impl.__name__, gives, takes, impl=impl)])
            for impl, gives, takes in _FUNCTIONS
        ],
    )


def _compile_fault(text: str, source: str) -> str:
    found = re.search(r"<input>:-?\d+:(-?\d+): (.*)", text)
    if not found:
        return "it is not a valid expression"
    cause = found[2].removesuffix(" [INVALID_ARGUMENT]")
    if unknown := re.match(r"undeclared reference to '(\w+)", cause):
        near = get_close_matches(unknown[1], [*VARIABLES, *(each[0].__name__ for each in _FUNCTIONS)], n=1)
        hint = f"did you mean {near[0]}?" if near else "text needs quotes inside the expression"
        return f"{unknown[1]} is not a known variable or function; {hint}"
    if mixed := re.match(r"found no matching overload for '(.+)' applied to '(.+)'", cause):
        cause = f"{mixed[1].strip('_@')} cannot be applied to {mixed[2]}"
        if "int" in mixed[2] and "double" in mixed[2]:
            cause += "; write a whole number as 5.0, or use double()"
    elif slip := re.match(r"=(?!=)|(and|or)\b", source[max(int(found[1]) - 1, 0) :], re.IGNORECASE):
        cause += f"; write {_OPERATORS[slip[0].lower()]} for {slip[0]}"
    return f"{cause} (column {found[1]})"


def _variable(name: str, value: Any, memo: dict[object, Any]) -> Any:
    if (key := (name, id(value))) not in memo:
        # The value is kept too, so that its id is not given to another.
        memo[key] = value, datetime.fromisoformat(value) if name == "now" else _from_json(value)
    return memo[key][1]


def _from_json(value: Any) -> Any:
    if isinstance(value, str):
        if "\0" in value:
            raise ExpressionError("it reads text that contains NUL")
        return value
    if isinstance(value, dict):
        return {_from_json(key): _from_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_from_json(item) for item in value]
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63:
        return int(value)
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return float(value)
    return value


def _to_json(value: Any) -> Any:
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise ExpressionError("it gives a map whose keys are not strings")
        return {key: _to_json(value[key]) for key in sorted(value)}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    if isinstance(value, timedelta):
        return f"{_from_json(value.total_seconds())}s"
    if isinstance(value, float) and math.isfinite(value):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    if value is None or isinstance(value, str | int):
        return value
    raise ExpressionError("it gives a value that JSON cannot hold")
