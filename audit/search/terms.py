"""The terms that a record is indexed under: its words, `field=value` pairs, and the sizes of its numbers.

Every part of a query becomes a look-up of these, so no query has to read through the calls.
The index holds them as tokens: see audit.search.tokens.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from audit.rows import Row
from audit.search.records import Record, text_of
from audit.search.tokens import KEPT, tokens

CALLS, EVENTS = "calls", "events"
# On a record with more argument and resource values than are indexed. Queries on those read it anyway.
OVERFLOW = "~overflow"
MOST_VALUES, MOST_NAMED, MOST_WORDS = 200, 200, 1000
MOST_TEXT, MOST_OF_A_RESULT = 20_000, 2000
LONGEST_TERM = KEPT + 17
EXPONENTS = range(-6, 17)

_UNSAFE = re.compile(r"[^a-z0-9_.=#/@:+\-\x80-\U0010ffff]")
# These scripts put no spaces between words, so each character counts as one.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(f"[{_UNSPACED}]|[^\\W_{_UNSPACED}]{{1,60}}")
_ASCII_WORD = re.compile("[a-z0-9]{1,60}")
# Accents, and the letters and apostrophes that Unicode does not take apart.
_PLAIN: dict[int, str | None] = {
    **dict.fromkeys(range(0x300, 0x370)),
    **dict(zip(map(ord, "øłđħ\u0131æœ\u2019"), [*"oldhi", "ae", "oe", "'"], strict=True)),
}
_NUMBER = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]{1,30})?([eE][-+]?[0-9]{1,2})?")

_CALL_COLUMNS = {
    "id": "id",
    **{name: name for name in ("tool", "status", "effect", "agent", "principal", "decision", "model")},
    "prompt": "prompt_version",
    "catalog": "catalog",
    "trace": "trace_id",
    "isolation": "isolation",
    "resource": "resource_id",
}
NAMED = (*_CALL_COLUMNS.values(), "run", "run_id", "error_class", "error_code")  # what `call_names` reads
_CALL_TEXT = ("id", "tool", "status", "agent", "principal", "run", "resource_id", "summary", "error_code")
CALL_FIELDS = (
    *_CALL_COLUMNS,
    "run",
    "error",
    "rule",
    "shadow",
    "observed",
    "unenforced",
    "approver",
    "voter",
    "digest",
    "kind",
    "actor",
)
_EVENT_KEYS = ("user", "agent", "principal", "run", "tool", "rule", "model", "catalog")
EVENT_FIELDS = ("kind", "actor", *_EVENT_KEYS)


def fold(text: str) -> str:
    """Without case or accents. Marks that make another letter, as in Japanese, Thai or Hindi, stay."""
    if text.isascii():
        return text.lower()
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", parts.translate(_PLAIN))


def term(text: str) -> str:
    """In characters that neither database reads as syntax, and short enough for both."""
    safe = _UNSAFE.sub(lambda match: f"~{ord(match[0]):02x}", fold(text))
    if len(safe) <= LONGEST_TERM:
        return safe
    return f"{safe[:KEPT]}#{hashlib.sha256(safe.encode()).hexdigest()[:16]}"


_usual_term = lru_cache(maxsize=4096)(term)


def scope_term(tenant: str, what: str) -> str:
    # In hexadecimal, because terms ignore case and tenants do not.
    return f"~{what}:{tenant.encode().hex()}"


def words(text: str) -> list[str]:
    return (_ASCII_WORD if text.isascii() else _WORD).findall(fold(text))


def as_number(value: Any) -> float | None:
    """Amounts often travel as strings, so "12.50" compares as a number too."""
    if type(value) in (int, float) or (type(value) is str and _NUMBER.fullmatch(value)):
        return float(value)
    return None


def size_of(number: float) -> tuple[int, int, int]:
    """Its sign, power of ten and first digit. Sizes never order two numbers the wrong way round."""
    if number == 0:
        return 0, 0, 0
    written = f"{abs(number):.16e}"  # with every digit, so that nothing under 1000 rounds up to its size
    exponent, digit = min(max((int(written[19:]), int(written[0])), (EXPONENTS[0], 1)), (EXPONENTS[-1], 9))
    return (1 if number > 0 else -1), exponent, digit


def size_term(path: str, *size: int) -> str:
    """With a sign and a power it is coarse; with a first digit too, fine."""
    return _usual_term(f"{path}#{'/'.join(map(str, size))}")


def values_in(value: Any, path: str, found: list[tuple[str, Any]] | None = None) -> list[tuple[str, Any]]:
    """Each plain value with its dotted path. The items of a list share its path."""
    found = [] if found is None else found
    if isinstance(value, dict):
        for name, part in value.items():
            values_in(part, f"{path}.{name}", found)
    elif isinstance(value, list):
        for part in value:
            values_in(part, path, found)
    else:
        found.append((path, value))
    return found


def plain_text(value: Any) -> str:
    return "null" if value is None else str(value) if type(value) is int else text_of(value)


def call_values(arguments: Any, resource: Any) -> list[tuple[str, Any]]:
    values = [] if arguments is None else values_in(arguments, "args")
    return values if resource is None else values_in(resource, "resource", values)


def call_text(record: Record, values: list[tuple[str, Any]]) -> str:
    parts = [record[name] for name in _CALL_TEXT] + record["rules"] + record["approvers"]
    parts.append(record["error_message"][:MOST_OF_A_RESULT])
    parts += [text_of(text)[:MOST_OF_A_RESULT] for text in record["seen"]["text"]]
    parts += [plain_text(value) for _, value in values]
    return "\n".join(parts)[:MOST_TEXT]


def event_text(event: Row) -> str:
    values = values_in(event.data() or {}, "")
    return "\n".join([event.kind, event.actor, event.call_id, *(plain_text(value) for _, value in values)])[
        :MOST_TEXT
    ]


def call_names(record: Record) -> list[tuple[str, str]]:
    """The fields that have a column, with their values."""
    named = [(field, record[column]) for field, column in _CALL_COLUMNS.items()]
    named += [("run", record["run"]), ("run", record["run_id"])]
    return [*named, ("error", record["error_class"]), ("error", record["error_code"])]


def event_names(event: Row) -> list[tuple[str, str]]:
    data = event.data() or {}
    named = [("kind", event.kind), ("actor", event.actor), ("run", text_of(data.get("run_id")))]
    named += [(field, text_of(data.get(field))) for field in _EVENT_KEYS]
    role, _, name = event.actor.partition(":")
    return [*named, (role, name)] if role in ("user", "agent") else named


def call_terms(record: Record) -> str:
    """As the index holds them."""
    named = call_names(record)
    if not record["effect"]:
        named = [("asked" if field == "tool" else field, value) for field, value in named]
    named += [("approver", name) for name in record["approvers"]]
    named += [("voter", vote["user"]) for vote in record["votes"]]
    named += [(field, value) for field in ("digest", "kind", "actor") for value in record["seen"][field]]
    named += [("rule", name) for name in record["holds"] + record["rules"]]
    named += [("shadow", name) for name in record["shadow"] or ()]
    if observed := record["observed"]:
        named += [("observed", observed["outcome"]), *(("unenforced", name) for name in observed["rules"])]
    values = call_values(record["arguments"], record["resource"])
    found = _common_terms(record["tenant"], CALLS, named, call_text(record, values))
    for path, value in values[:MOST_VALUES]:
        found.append(term(f"{path}={plain_text(value)}"))
        if (number := as_number(value)) is not None:
            found += _size_terms(path, size_of(number))
    if len(values) > MOST_VALUES:
        found.append(OVERFLOW)
    return _as_indexed(record["tenant"], found)


def event_terms(event: Row) -> str:
    return _as_indexed(
        event.tenant, _common_terms(event.tenant, EVENTS, event_names(event), event_text(event))
    )


def _as_indexed(tenant: str, found: list[str]) -> str:
    """Tokens with spaces between, and sorted, which is how PostgreSQL gives them back."""
    return " ".join(sorted(set(tokens(tenant, found))))


@lru_cache(maxsize=4096)
def _size_terms(path: str, size: tuple[int, int, int]) -> tuple[str, str]:
    return size_term(path, *size[:2]), size_term(path, *size)


def _common_terms(tenant: str, what: str, named: Iterable[tuple[str, str]], text: str) -> list[str]:
    pairs = [f"{field}={value}" for field, value in dict.fromkeys(named) if value]
    found = [scope_term(tenant, what), *map(term, pairs[:MOST_NAMED])]
    return found + list(dict.fromkeys(words(text)))[:MOST_WORDS]
