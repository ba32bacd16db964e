"""Reading a statement with PostgreSQL's own parser: what it is, what it names and what it assigns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, zip_longest
from typing import Any, Literal, NamedTuple

import postgast
from google.protobuf.message import DecodeError
from postgast import pg_query_pb2 as pg
from psycopg.sql import Identifier

from dispatch.kinds.previews import Declined

# The parser recurses with no check of its own, so a long enough `1+1+1...` would end this process.
DEEPEST = 2000
TOO_DEEP = "It is nested too deeply, or chains too many operators. Write it more simply."
_COMMENTS = (pg.SQL_COMMENT, pg.C_COMMENT)
_OPENS, _CLOSES = (pg.ASCII_40, pg.ASCII_91), (pg.ASCII_41, pg.ASCII_93)
_FLAT = {pg.ASCII_44, pg.IDENT, pg.ICONST, pg.FCONST, pg.SCONST, pg.PARAM, pg.WHEN, pg.THEN}
_VERBS = {
    pg.SelectStmt: "SELECT",
    pg.InsertStmt: "INSERT",
    pg.UpdateStmt: "UPDATE",
    pg.DeleteStmt: "DELETE",
    pg.MergeStmt: "MERGE",
}
_NOW = {(None, "now"), ("pg_catalog", "now")}

Way = Literal["now", "default", "excluded", "other"]


class Name(NamedTuple):
    schema: str | None
    name: str

    @property
    def quoted(self) -> str:
        return Identifier(*filter(None, self)).as_string()


@dataclass(frozen=True)
class Assignments:
    """One clause that inserts or updates."""

    table: Name
    inserts: bool
    columns: list[str]  # an INSERT may name none, and then fills the table's in order
    ways: list[set[Way]] | None  # for each column; None if a * or a UNION hides them


@dataclass
class Statement:
    text: str  # with no semicolon or open comment at its end, so that more can follow
    verb: str
    target: Name | None = None
    alias: str = ""  # by which RETURNING knows the target
    returns: bool = False
    parameters: set[int] = field(default_factory=set)
    targets: list[Name] = field(default_factory=list)  # those of its CTEs too
    assignments: list[Assignments] = field(default_factory=list)
    relations: set[Name] = field(default_factory=set)
    types: set[Name] = field(default_factory=set)
    functions: set[Name] = field(default_factory=set)
    # IN, CASE and USING compare without naming an operator.
    operators: set[Name] = field(default_factory=lambda: {Name(None, "=")})
    # Words that call a function if there is one: `(x).f` is f(x), and an older server has fewer keywords.
    maybe_functions: set[Name] = field(default_factory=set)
    # `t.f` is f(t), where t is a row.
    maybe_row_functions: set[Name] = field(default_factory=set)


def refused(why: str) -> Declined:
    return Declined("model", "invalid_arguments", f"The statement was refused. {why}")


def read(text: str) -> Statement:
    try:
        tokens = [token for token in postgast.scan(text).tokens if token.token not in _COMMENTS]
        if _depth(tokens) > DEEPEST:
            raise refused(TOO_DEEP)
        found = postgast.parse(text).stmts
    except postgast.PgQueryError as error:
        raise refused(f"It cannot be read: {error.message[:300]}.") from None
    except DecodeError:
        raise refused(TOO_DEEP) from None
    if len(found) != 1:
        raise refused(f"Send exactly one statement; this has {len(found)}.")
    top: Any = postgast.unwrap_node(found[0].stmt)
    if type(top) not in _VERBS:
        raise refused("Only SELECT, INSERT, UPDATE, DELETE and MERGE can run here.")

    raw, words = text.encode(), [token for token in tokens if token.token != pg.ASCII_59]
    end = next((token.start for token in tokens if token.start > words[-1].start), None)
    statement = Statement(raw[words[0].start : end].decode() + "\n", _VERBS[type(top)])
    if not isinstance(top, pg.SelectStmt):
        statement.target = _relation(top.relation)
        statement.alias = top.relation.alias.aliasname or top.relation.relname
        statement.returns = top.HasField("returning_clause")
    nodes = [node for _, node in postgast.walk(top)]
    for node in nodes:
        _note_names(statement, node)
        _note_writes(statement, node)
    if any(isinstance(node, pg.RangeFunction) for node in nodes):  # its "row" may be a plain value
        statement.maybe_functions |= statement.maybe_row_functions
    statement.maybe_functions |= {
        Name(None, raw[word.start : word.end].decode().lower())
        for word, following in pairwise(words)
        if word.keyword_kind == pg.COL_NAME_KEYWORD and following.token == pg.ASCII_40
    }
    return statement


def _depth(tokens: Sequence[Any]) -> int:
    """At least the depth of the tree: each keyword and operator may add a level to all in its brackets."""
    groups = [[0, 0]]  # for each open bracket: its own tokens, and its deepest inner group

    def close() -> None:
        depth = sum(groups.pop()) + 1
        groups[-1][1] = max(groups[-1][1], depth)

    for token in tokens:
        if token.token in _OPENS:
            groups.append([0, 0])
        elif token.token in _CLOSES and len(groups) > 1:
            close()
        elif token.token not in _FLAT:
            groups[-1][0] += 1
    return sum(map(sum, groups))


def _relation(node: pg.RangeVar) -> Name:
    return Name(node.schemaname or None, node.relname)


def _name(parts: Sequence[pg.Node]) -> Name:
    return Name(parts[-2].string.sval if len(parts) > 1 else None, parts[-1].string.sval)


def _note_names(statement: Statement, node: object) -> None:
    match node:
        case pg.IntoClause():
            raise refused("SELECT INTO would make a table.")
        case pg.LockingClause():
            raise refused("FOR UPDATE and FOR SHARE would lock rows that it does not change.")
        case pg.ParamRef():
            statement.parameters.add(node.number)
        case pg.RangeVar():
            statement.relations.add(_relation(node))
        case pg.TypeName() if node.names:
            statement.types.add(_name(node.names))
        case pg.FuncCall():
            statement.functions.add(_name(node.funcname))
        case pg.A_Expr() if "BETWEEN" in pg.A_Expr_Kind.Name(node.kind):
            statement.operators |= {Name(None, each) for each in ("<", "<=", ">", ">=")}
        case pg.A_Expr(name=parts) | pg.SubLink(oper_name=parts) | pg.SortBy(use_op=parts) if parts:
            statement.operators.add(_name(parts))
        case pg.A_Indirection():
            statement.maybe_functions |= {_name([each]) for each in node.indirection if each.string.sval}
        case pg.ColumnRef() if len(node.fields) > 1:
            statement.maybe_row_functions.add(_name(node.fields[-1:]))


def _note_writes(statement: Statement, node: object) -> None:
    if not isinstance(node, pg.InsertStmt | pg.UpdateStmt | pg.DeleteStmt | pg.MergeStmt):
        return
    table = _relation(node.relation)
    statement.targets.append(table)
    statement.assignments += _assignments(table, node)


def _assignments(table: Name, node: object) -> Iterator[Assignments]:
    match node:
        case pg.UpdateStmt():
            yield _update(table, node.target_list)
        case pg.InsertStmt():
            source = node.select_stmt.select_stmt
            rows: list[Sequence[pg.Node]] = [row.list.items for row in source.values_lists]
            rows = rows or [[each.res_target.val for each in source.target_list]]
            yield _insert(table, node.cols, None if source.HasField("larg") else rows)
            yield _update(table, node.on_conflict_clause.target_list)
        case pg.MergeStmt():
            for clause in (each.merge_when_clause for each in node.merge_when_clauses):
                if clause.command_type == pg.CMD_INSERT:
                    yield _insert(table, clause.target_list, [clause.values])
                else:
                    yield _update(table, clause.target_list)


def _insert(table: Name, targets: Sequence[pg.Node], rows: list[Sequence[pg.Node]] | None) -> Assignments:
    columns = [each.res_target.name for each in targets]
    if rows is None or any(_is_star(value) for row in rows for value in row):
        return Assignments(table, True, columns, None)
    ways = [{_way(value, "") for value in values} for values in zip_longest(*rows, fillvalue=pg.Node())]
    return Assignments(table, True, columns, ways)


def _update(table: Name, targets: Sequence[pg.Node]) -> Assignments:
    ways: list[set[Way]] = []
    for target in (each.res_target for each in targets):
        value = target.val
        if value.HasField("multi_assign_ref"):  # SET (a, b) = (...)
            values, number = value.multi_assign_ref.source.row_expr.args, value.multi_assign_ref.colno
            value = values[number - 1] if number <= len(values) and not any(map(_is_star, values)) else value
        ways.append({"other" if target.indirection else _way(value, target.name)})
    return Assignments(table, False, [each.res_target.name for each in targets], ways)


def _is_star(value: pg.Node) -> bool:
    return any(
        step.HasField("a_star") for step in (*value.column_ref.fields, *value.a_indirection.indirection)
    )


def _way(value: pg.Node, column: str) -> Way:
    call = value.func_call
    is_now = call.funcname and _name(call.funcname) in _NOW and not call.args
    if is_now or value.sqlvalue_function.op == pg.SVFOP_CURRENT_TIMESTAMP:
        return "now"
    if [each.string.sval for each in value.column_ref.fields] == ["excluded", column]:
        return "excluded"
    return "default" if value.HasField("set_to_default") else "other"
