"""What a compiled expression reads, so that it can be checked against schemas before it ever runs.

The CEL binding shows its syntax tree only as a serialized cel.expr.CheckedExpr, and ships no classes for it.
The numbers below are that message's field numbers.
"""

import struct
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

Path = tuple[str, ...]
Fields = dict[int, list[Any]]

CONSTANT, NAME, SELECT, CALL, LIST, MAP, LOOP = range(3, 10)
OPTIONAL_ACCESS = ("_?._", "_[?_]")
NEGATIONS = ("!_", "_!=_", "_?_:_")


@dataclass(frozen=True)
class Operation:
    """An operator with a path on one side and a literal on the other, such as `args.cents > 5`."""

    path: Path
    operator: str
    literal: Any


@dataclass
class Syntax:
    reads: set[Path] = field(default_factory=set)
    # Paths whose presence is tested, by has(), `in` or `.?`.
    tested: set[Path] = field(default_factory=set)
    operations: list[Operation] = field(default_factory=list)
    # Comparisons with a list's items, as in `run.labels.exists(each, each == "pii")`, by the list's path.
    item_operations: list[Operation] = field(default_factory=list)
    # Whether a part that is false can make the whole true.
    negates: bool = False

    def texts_for(self, path: Path, *, is_list: bool) -> set[str]:
        """The text that it compares with the value at `path`, or looks for in it."""
        compared = {
            each.literal
            for each in self.item_operations + ([] if is_list else self.operations)
            if each.path == path and each.operator in ("==", "!=", "in") and isinstance(each.literal, str)
        }
        return compared | {tested[-1] for tested in self.tested if tested[:-1] == path}


def read_syntax(serialized: bytes) -> Syntax:
    checked = _fields(_fields(serialized)[2][0])
    syntax = Syntax()
    _visit(_fields(checked[4][0]), frozenset(), syntax)
    return syntax


def _fields(message: bytes) -> Fields:
    fields: Fields = {}
    for each in UnknownFieldSet(Empty.FromString(message)):
        fields.setdefault(each.field_number, []).append(each.data)
    return fields


def _children(fields: Fields, *numbers: int) -> list[Fields]:
    return [_fields(child) for number in numbers for child in fields.get(number, [])]


def _text(fields: Fields, number: int) -> str:
    return bytes(fields.get(number, [b""])[0]).decode()


def _literals(node: Fields) -> list[Any]:
    """The value of a literal, or those of a list of them."""
    if LIST in node:
        return [value for item in _children(_fields(node[LIST][0]), 1) for value in _literals(item)]
    for constant in _children(node, CONSTANT):
        if 2 in constant:
            return [bool(constant[2][0])]
        if 3 in constant:
            return list(struct.unpack("q", struct.pack("Q", constant[3][0])))
        if 5 in constant:
            return list(struct.unpack("d", struct.pack("Q", constant[5][0])))
        if 6 in constant:
            return [_text(constant, 6)]
    return []


def _is_false(node: Fields) -> bool:
    return CONSTANT in node and any(value is False for value in _literals(node))


def _key(node: Fields) -> str | None:
    values = _literals(node) if CONSTANT in node else []
    return values[0] if values and isinstance(values[0], str) else None


def _path(node: Fields, local: frozenset[str], syntax: Syntax) -> Path | None:
    """The path that a node spells, such as `args.a["b"]`, if it starts at a variable."""
    if NAME in node:
        name = _text(_fields(node[NAME][0]), 1)
        return None if name in local else (name.removeprefix("."),)
    if SELECT in node:
        select = _fields(node[SELECT][0])
        operand, key, tests = _children(select, 1)[0], _text(select, 2), 3 in select
    elif CALL in node and _text(call := _fields(node[CALL][0]), 2) in ("_[_]", *OPTIONAL_ACCESS):
        operand, index = _children(call, 3)
        if (found := _key(index)) is None:
            return None
        key, tests = found, _text(call, 2) in OPTIONAL_ACCESS
    else:
        return None
    if (parent := _path(operand, local, syntax)) is None:
        return None
    if tests or (parent in syntax.tested and CALL in operand):
        syntax.tested.add((*parent, key))
    return (*parent, key)


def _visit(node: Fields, local: frozenset[str], syntax: Syntax) -> None:
    if (path := _path(node, local, syntax)) is not None:
        syntax.reads.add(path)
        return
    children: list[Fields] = []
    if SELECT in node:
        children = _children(_fields(node[SELECT][0]), 1)
    elif LIST in node:
        children = _children(_fields(node[LIST][0]), 1)
    elif MAP in node:
        entries = _children(_fields(node[MAP][0]), 2)
        children = [side for entry in entries for side in _children(entry, 3, 4)]
    elif CALL in node:
        call = _fields(node[CALL][0])
        children = _children(call, 1, 3)
        syntax.negates |= _text(call, 2) in NEGATIONS or any(map(_is_false, children))
        if len(children) == 2:
            _note_operation(_text(call, 2).strip("_@"), children[0], children[1], local, syntax)
    elif LOOP in node:
        loop = _fields(node[LOOP][0])
        children = _children(loop, 2, 4)
        inner = local | {_text(loop, number) for number in (1, 3, 8)}
        negates = syntax.negates
        for child in _children(loop, 5):
            _visit(child, inner, syntax)
        syntax.negates = negates  # the test for going on is the macro's, and not the author's
        for child in _children(loop, 6, 7):
            _visit(child, inner, syntax)
        _note_items(loop, local, syntax)
    for child in children:
        _visit(child, local, syntax)


def _note_items(loop: Fields, local: frozenset[str], syntax: Syntax) -> None:
    """Of a loop over a list of the call's, or over literals that are looked for in one."""
    (items,), item = _children(loop, 2), (_text(loop, 1),)
    source, waiting = _path(items, local, syntax), _children(loop, 6)
    while waiting:
        for call in _children(waiting.pop(), CALL):
            waiting += (sides := _children(call, 1, 3))
            operator = _text(call, 2).strip("_@")
            for one, other in zip(sides, reversed(sides), strict=True) if len(sides) == 2 else ():
                if _path(one, frozenset(), Syntax()) != item:
                    continue
                if source:
                    syntax.item_operations += [Operation(source, operator, each) for each in _literals(other)]
                elif path := _path(other, local, syntax):
                    syntax.item_operations += [Operation(path, operator, each) for each in _literals(items)]


def _note_operation(
    operator: str, left: Fields, right: Fields, local: frozenset[str], syntax: Syntax
) -> None:
    if path := _path(left, local, syntax):
        if operator == "in" or CONSTANT in right:
            syntax.operations += [Operation(path, operator, value) for value in _literals(right)]
    elif path := _path(right, local, syntax):
        if operator != "in" and CONSTANT in left:
            syntax.operations += [Operation(path, operator, value) for value in _literals(left)]
        elif operator == "in" and (key := _key(left)) is not None:
            syntax.tested.add((*path, key))
