"""JSON that means the same to every reader.

Parsers disagree about duplicate keys, NaN, NUL, lone surrogates and long numbers, so a reviewer could be
shown one value while the tool receives another. In a proposal these are refused. In a tool's output, which
comes after the effect, they are spelled out instead.
"""

import json
import math
import re
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal, InvalidOperation
from typing import Any

import rfc8785
from django.conf import settings

from dispatch.values.paths import Path, shorten, spell, type_name

LARGEST_EXACT = 2**53 - 1
# Deeper than this, not even an envelope is read: walking it could exhaust the stack.
ABSURD_DEPTH = 256

_BAD_CHARACTER = re.compile("[\x00\ud800-\udfff]")
_SUSPECT_ESCAPE = re.compile(r"\\u(?:0000|[dD][89a-fA-F])")
_TOO_LARGE = f"the number is beyond ±{LARGEST_EXACT} and cannot be kept exactly; send it as a string"
_TOO_PRECISE = "the number cannot be kept exactly; send at most 15 significant digits, or a string"
_NOT_FINITE = "NaN and Infinity are not JSON; send a finite number"


class StrictError(ValueError):
    """Its text names the path of the value and what to fix."""


@dataclass(frozen=True)
class Refused:
    """The marker that stands where a refused value was."""

    reason: str
    sent: Any


def parse(text: str | bytes) -> Any:
    value = parse_envelope(text)
    check(value)
    return value


def parse_envelope(body: str | bytes) -> Any:
    """Leave a marker for each refused value, so that bad arguments spoil one call and not the request."""
    text = _decoded(body)
    try:
        value = _STRICT.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise StrictError(f"not valid JSON: {error.msg.removesuffix(' at')} at {place}") from None
    except RecursionError:
        raise StrictError(_too_deep()) from None
    may_be_deep = text.count("[") + text.count("{") > ABSURD_DEPTH
    if may_be_deep or _SUSPECT_ESCAPE.search(text) or _fault_in(text):
        return _with_text_marked(value, 0)
    return value


def check(value: Any, path: Path = ()) -> None:
    """Raise at the first marker, or the first value that strict JSON cannot hold."""
    if isinstance(value, dict | list):
        if len(path) >= settings.MAX_NESTING:
            raise StrictError(f"{spell(path[:4])}: {_too_deep()}")
        if isinstance(value, dict) and (fault := _fault_in_keys(value)):
            raise StrictError(f"{spell(path)}: {fault}")
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            check(child, (*path, step))
    elif fault := _fault_in(value):
        raise StrictError(f"{spell(path)}: {fault}")


def read_arguments(raw: Any) -> dict[str, Any]:
    """A call's arguments, from an object or its JSON text. Blank means none."""
    if isinstance(raw, str):
        _check_size(raw)
        raw = parse(raw) if raw.strip() else None
    else:
        # The size comes first, as it is far quicker to find. What cannot be written is left for `check`.
        with suppress(TypeError, RecursionError):
            _check_size(_FOR_SIZING.encode(raw))
        check(raw)
    if raw is None:
        return {}
    if not isinstance(raw, dict):
        raise StrictError(f"the arguments must be a JSON object, not {type_name(raw)}")
    return raw


def canonical(value: Any) -> str:
    """The one spelling of a value, by RFC 8785."""
    return rfc8785.dumps(value).decode()


def compact(value: Any) -> str:
    """JSON for a model to read: in its own order, with no padding or needless escapes."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def sanitize(value: Any, depth: int = 0) -> Any:
    """Make anything strict. What strict JSON cannot hold becomes text that shows what it was."""
    if isinstance(value, str):
        return _BAD_CHARACTER.sub(lambda found: f"\\u{ord(found[0]):04x}", value)
    if isinstance(value, Refused):
        return sanitize(value.sent, depth)
    if isinstance(value, dict | list | tuple):
        # One level is kept free for whatever will hold the value.
        if depth >= settings.MAX_NESTING - 1:
            return f"[left out: {_too_deep()}]"
        if isinstance(value, dict):
            return {sanitize(str(key)): sanitize(child, depth + 1) for key, child in value.items()}
        return [sanitize(child, depth + 1) for child in value]
    if not _fault_in(value):
        return _whole(value) if isinstance(value, float) else value
    if isinstance(value, int):
        return str(Decimal(value))  # str() alone refuses very long integers
    return json.dumps(value) if isinstance(value, float) else sanitize(str(value))


def parse_output(text: str | bytes) -> Any:
    """A tool's JSON, read leniently and then sanitized. ValueError if it is not JSON."""
    try:
        return sanitize(_LENIENT.decode(_decoded(text)))
    except RecursionError:
        raise StrictError(_too_deep()) from None


def _decoded(body: str | bytes) -> str:
    try:
        return (body if isinstance(body, str) else body.decode()).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        raise StrictError(f"not valid JSON: byte {error.start} is not UTF-8") from None


def _too_deep() -> str:
    return f"nested deeper than the limit of {settings.MAX_NESTING} levels (SECONDKEY_MAX_NESTING)"


def _check_size(text: str) -> None:
    if len(text.encode(errors="replace")) > settings.MAX_ARGUMENT_BYTES:
        raise StrictError(
            f"the arguments are over the limit of {settings.MAX_ARGUMENT_BYTES} bytes "
            "(SECONDKEY_MAX_ARGUMENT_BYTES); send less at a time"
        )


def _fault_in(value: Any) -> str:
    """Why a value that is no object or array is refused, if it is."""
    if isinstance(value, str):
        if "\x00" in value:
            return "the text contains a NUL character; remove it"
        if not value.isascii() and _BAD_CHARACTER.search(value):
            return "the text contains half of a surrogate pair; send whole characters"
        return ""
    if isinstance(value, float) and not math.isfinite(value):
        return _NOT_FINITE
    if isinstance(value, int | float):
        return _TOO_LARGE if abs(value) > LARGEST_EXACT else ""
    if isinstance(value, Refused):
        return value.reason
    return "" if value is None else f"a {type(value).__name__} is not a JSON value"


def _fault_in_keys(value: dict[Any, Any]) -> str:
    for key in value:
        if not isinstance(key, str):
            return "every key must be a string"
        if fault := _fault_in(key):
            return f"in the key {json.dumps(shorten(key))}, {fault}"
    return ""


def _with_text_marked(value: Any, depth: int) -> Any:
    if depth > ABSURD_DEPTH:
        raise StrictError(_too_deep())
    if isinstance(value, list):
        return [_with_text_marked(child, depth + 1) for child in value]
    if isinstance(value, dict):
        value = {key: _with_text_marked(child, depth + 1) for key, child in value.items()}
    fault = _fault_in_keys(value) if isinstance(value, dict) else isinstance(value, str) and _fault_in(value)
    return Refused(fault, value) if fault else value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        sent: dict[str, list[Any]] = {}
        for key, child in pairs:
            sent.setdefault(key, []).append(child)
        for key, children in sent.items():
            if len(children) > 1:
                value[key] = Refused("the key appears more than once; send it once", children)
    return value


def _whole(number: float) -> int | float:
    return int(number) if number.is_integer() else number


def _integer(digits: str) -> int | Refused:
    if len(digits) <= 17 and abs(number := int(digits)) <= LARGEST_EXACT:
        return number
    return Refused(_TOO_LARGE, digits)


def _fraction(digits: str) -> int | float | Refused:
    """Exact means that the canonical spelling is the same decimal number as the one that was sent."""
    number = float(digits)
    if abs(number) > LARGEST_EXACT:
        return Refused(_TOO_LARGE, digits)
    try:
        exact = repr(number) == digits or Decimal(repr(number)) == Decimal(digits)
    except InvalidOperation:  # an exponent too long even for Decimal
        exact = False
    return _whole(number) if exact else Refused(_TOO_PRECISE, digits)


def _printed_fraction(digits: str) -> int | float | Refused:
    """Many programs print a double with 17 digits. That is still the double, and not a longer number."""
    number = _fraction(digits)
    if isinstance(number, Refused) and f"{float(digits):.17g}" == digits:
        return float(digits)
    return number


_STRICT = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=_integer,
    parse_float=_fraction,
    parse_constant=lambda name: Refused(_NOT_FINITE, name),
)
_LENIENT = json.JSONDecoder(parse_int=_integer, parse_float=_printed_fraction, strict=False)
_FOR_SIZING = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=lambda _: None)
