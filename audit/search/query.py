"""Reading and writing the query language, whose reference is docs/guides/audit.md."""

import dataclasses
import re
from collections.abc import Iterable
from dataclasses import dataclass

from secondkey_common.errors import Malformed

LONGEST, MOST_CLAUSES, MOST_VALUES = 2000, 32, 32
DATE_FIELDS = ("date", "after", "before")

_NAME = r'[A-Za-z][\w-]*(?:\.(?:[\w$@-]+|"(?:[^"\\]|\\.)*"))*'
_HEAD = re.compile(rf"(?P<field>{_NAME})(?P<operator>:?[<>]=?|!=|[:=])", re.DOTALL)
_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_OTHERWISE_QUOTED = re.compile(r"(['`])(.*?)\1(?![^\s,])", re.DOTALL)
_BARE_VALUE = re.compile(r'[^\s",]+')
_BARE_WORD = re.compile(r'[^\s"]+')
# A time and its zone belong to the date before them. As words, they would silently match nothing.
_TIME = r"\d{1,2}(?::\d\d|\s*(?i:[ap]\.?m)\b)"
_AFTER_TIME = r"(?i:[ap]\.?m|utc|gmt|z)\b|(?!NOT\b)[A-Z]{1,3}T\b|[-+]\d\d:?\d\d\b"
_BARE_DATE = re.compile(
    rf'[^\s",]+(?:\s+(?:{_TIME}|(?i:q[1-4]|utc)\b)[^\s",]*|(?<=[\dmM])\s+(?:{_AFTER_TIME})[^\s",]*)*'
)
_DAY_THEN_TIME = re.compile(rf"(?<=\d{{4}}-\d\d-\d\d)\s+{_TIME}")
# A query pasted from a letter would silently match nothing.
_CURLY_QUOTES = tuple("\u201c\u201d\u201e\u2018\u2019\u201a\u00ab\u00bb")
_UNREADABLE = re.compile("[\0\ud800-\udfff]")


class QueryError(Malformed):
    """A fault in a query, with the place of it."""

    def __init__(self, reason: str, start: int, end: int) -> None:
        super().__init__(f"At column {start + 1} of the query: {reason}")
        self.reason, self.start, self.end = reason, start, max(end, start + 1)


@dataclass(frozen=True)
class Value:
    text: str
    quoted: bool = False  # then * and .. are only characters

    def __str__(self) -> str:
        return _quote(self.text) if self.quoted else self.text

    @classmethod
    def exactly(cls, text: str) -> "Value":
        return cls(text, quoted=not re.fullmatch(r"\w[\w@/:+-]*(\.[\w@/:+-]+)*", text))


@dataclass(frozen=True)
class Clause:
    """Free text when it has no field. It holds when any one of its values does."""

    field: str
    operator: str  # one of : > >= < <=
    values: tuple[Value, ...]
    negated: bool = False
    span: tuple[int, int] = dataclasses.field(default=(0, 0), compare=False)

    def __str__(self) -> str:
        head = self.field and _write_field(self.field) + self.operator
        return "-" * self.negated + head + ",".join(map(str, self.values))

    def error(self, reason: str) -> QueryError:
        return QueryError(reason, *self.span)


def write(clauses: Iterable[Clause]) -> str:
    return " ".join(map(str, clauses))


def parse(query: str) -> list[Clause]:
    if len(query) > LONGEST:
        raise QueryError(f"A query can have {LONGEST:,} characters.", LONGEST, len(query))
    if unreadable := _UNREADABLE.search(query):
        raise QueryError("This character cannot be searched for.", *unreadable.span())
    clauses: list[Clause] = []
    at = _skip_space(query, 0)
    while at < len(query):
        clause = _clause(query, at)
        if len(clauses) == MOST_CLAUSES:
            raise clause.error(f"A query can have {MOST_CLAUSES} parts.")
        clauses.append(clause)
        end = clause.span[1]
        if (at := _skip_space(query, end)) == end < len(query):
            raise QueryError('Put a space here, or quote the whole value: "like this".', end, end + 1)
    return clauses


def _skip_space(query: str, at: int) -> int:
    return len(query) - len(query[at:].lstrip())


def _clause(query: str, start: int) -> Clause:
    negated = query[start] == "-"
    at = start + negated
    if not (head := _HEAD.match(query, at)):
        value, end = _value(query, at, _BARE_WORD, "Put what to leave out right after the -.")
        _check_word(value, start, end)
        return Clause("", ":", (value,), negated, (start, end))
    values: list[Value] = []
    end, bare = head.end() - 1, _BARE_DATE if head["field"].lower() in DATE_FIELDS else _BARE_VALUE
    while not values or query[end : end + 1] == ",":
        value, end = _value(query, end + 1, bare, f"{head[0]} needs a value here, with no space before it.")
        if not value.quoted and value.text[0] in "<>=":
            raise QueryError("The operators are : > >= < <= and !=.", head.start("operator"), end)
        values.append(value)
    if len(values) > MOST_VALUES:
        raise QueryError(f"A list can have {MOST_VALUES} values.", start, end)
    if time := _DAY_THEN_TIME.match(query, end):
        raise QueryError('Quote a value that has a space: "2026-10-31 14:00".', head.end(), time.end())
    if head["operator"] == ":" and re.fullmatch(
        r"-?[1-9]\d{0,2}(,\d{3})*,0\d\d(,\d{3})*(\.\d+)?", query[head.end() : end]
    ):
        raise QueryError("Write a number with no commas. For a list, quote each value.", head.end(), end)
    operator = head["operator"].lstrip(":")
    negated ^= operator == "!="
    name = _QUOTED.sub(lambda match: _unquote(match[1]), head["field"]).lower()
    return Clause(name, operator if operator[:1] in ("<", ">") else ":", tuple(values), negated, (start, end))


def _value(query: str, at: int, bare: re.Pattern[str], if_missing: str) -> tuple[Value, int]:
    if match := _QUOTED.match(query, at):
        return Value(_unquote(match[1]), quoted=True), match.end()
    if match := _OTHERWISE_QUOTED.match(query, at):
        return Value(match[2], quoted=True), match.end()
    if query.startswith('"' if bare is _BARE_WORD else ('"', "'", "`"), at):  # a word may be 'tis
        raise QueryError("This quotation mark is never closed.", at, len(query))
    if query.startswith(_CURLY_QUOTES, at):
        raise QueryError('Use straight quotation marks: "like this".', at, at + 1)
    if match := bare.match(query, at):
        return Value(match[0]), match.end()
    raise QueryError(if_missing, at - 1, at)


def _check_word(value: Value, start: int, end: int) -> None:
    advice = {
        "OR": "For either of two values, list them: status:failed,unknown.",
        "AND": "Leave out AND: every part of a query must hold.",
        "NOT": "To leave something out, put - before it: -status:succeeded.",
    }
    if not value.quoted and value.text in advice:
        raise QueryError(advice[value.text], start, end)
    if not value.quoted and value.text[0] in "([+!" and _HEAD.match(value.text.lstrip("([+!")):
        raise QueryError(
            "Start with the field's name, or with - for its opposite. There are no brackets.", start, end
        )
    if not value.quoted and value.text[0] in "<>=":
        raise QueryError("Write a comparison with no spaces: args.cents>500.", start, end)


def _quote(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _unquote(text: str) -> str:
    return re.sub(r'\\(["\\])', r"\1", text)


def _write_field(name: str) -> str:
    return ".".join(part if re.fullmatch(r"[\w$@-]+", part) else _quote(part) for part in name.split("."))
