"""A read's rows, as JSON objects, up to a count and a size."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from dispatch.catalog.kind import Success
from dispatch.kinds.sql.connections import Connection
from dispatch.kinds.sql.statements import Statement, refused
from dispatch.values.strict import parse_output


def select(
    connection: Connection, statement: Statement, values: Sequence[Any], *, max_rows: int, most_bytes: int
) -> Success:
    # The server does the cutting, so that no row can be too large to hold.
    query = (
        f"SELECT left(row_to_json(q.*)::text, {most_bytes}) FROM ({statement.text}) q LIMIT {max_rows + 1}"
    )
    kept: list[str] = []
    size, limit = 0, ""
    with closing(connection.stream(query, values)) as found:
        for _, (row,) in found:
            size += len(row.encode())
            if len(kept) == max_rows or size >= most_bytes:
                limit = f"{max_rows:,} rows" if len(kept) == max_rows else f"{most_bytes:,} bytes"
                break
            kept.append(row)
    if kept:
        row_of(json.loads(kept[0], object_pairs_hook=list, parse_int=str))
    note = f"Truncated: there are more rows, but a result has at most {limit}. Make a narrower query."
    return Success(
        {"rows": parse_output(f"[{','.join(kept)}]"), "truncated": bool(limit)},
        notes=(note,) if limit else (),
    )


def row_of(cells: list[tuple[str, Any]]) -> dict[str, Any]:
    """As an object, in which one column must not take another's place."""
    if len(row := dict(cells)) < len(cells):
        [(name, _)] = Counter(name for name, _ in cells).most_common(1)
        raise refused(f"Two of its columns are named {name}. Give each a name of its own, with AS.")
    return row
