"""Plain SQL for the few statements that every call makes. Building a query is most of what the ORM costs.

Table and column names come from the models, conditions from the source, and all else goes as parameters.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.backends.utils import CursorWrapper
from django.db.models import BigIntegerField, BooleanField, CharField, Field, Model

M = TypeVar("M", bound=Model)

# Fields that hand a value of this type to the driver untouched.
_AS_IS: dict[type, type] = {CharField: str, BooleanField: bool, BigIntegerField: int}


def query(sql: str, *values: Any) -> list[tuple[Any, ...]]:
    with _cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall())


def execute(sql: str, *values: Any) -> int:
    """How many rows it changed."""
    with _cursor() as cursor:
        cursor.execute(sql, values)
        return int(cursor.rowcount)


def select(model: type[M], condition: str, *values: Any, lock: bool = False) -> list[M]:
    """With `lock`, the rows stay locked until the transaction ends."""
    database, fields = connections[DEFAULT_DB_ALIAS], _fields(model)
    locking = " FOR NO KEY UPDATE" if lock and database.vendor == "postgresql" else ""
    found = []
    for row in query(
        f"SELECT {_columns(model)} FROM {model._meta.db_table} WHERE {condition}{locking}", *values
    ):
        converted = list(row)
        for place, column, convert in _converters(model):
            converted[place] = convert(converted[place], column, database)
        found.append(model.from_db(DEFAULT_DB_ALIAS, list(fields), converted))
    return found


def select_one(model: type[M], condition: str, *values: Any, lock: bool = False) -> M | None:
    return next(iter(select(model, condition, *values, lock=lock)), None)


def insert(row: Model) -> None:
    """A key that the database makes is not read back."""
    model = type(row)
    given = {name: value for name in _fields(model) if (value := getattr(row, name)) is not None}
    columns, marks = ", ".join(f'"{name}"' for name in given), ", ".join(["%s"] * len(given))
    execute(f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({marks})", *stored(model, **given))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(model: type[Model], where: dict[str, Any], **fields: Any) -> int:
    changes = ", ".join(f'"{name}" = %s' for name in fields)
    condition = " AND ".join(f'"{name}" = %s' for name in where)
    sql = f"UPDATE {model._meta.db_table} SET {changes} WHERE {condition}"
    return execute(sql, *stored(model, **fields), *stored(model, **where))


def stored(model: type[Model], /, **values: Any) -> list[Any]:
    """Fields' values as the database takes them. A name that is not the model's raises KeyError."""
    database, fields = connections[DEFAULT_DB_ALIAS], _fields(model)
    return [
        value
        if type(value) is _AS_IS.get(type(fields[name]))
        else fields[name].get_db_prep_save(value, database)
        for name, value in values.items()
    ]


def _cursor() -> CursorWrapper:
    """On PostgreSQL, one whose statements are prepared, and so planned once for each connection."""
    database = connections[DEFAULT_DB_ALIAS]
    if database.vendor != "postgresql":
        return database.cursor()
    from psycopg import Cursor

    database.ensure_connection()
    wrap = database.make_debug_cursor if database.queries_logged else database.make_cursor
    with database.wrap_database_errors:
        return wrap(Cursor(database.connection))  # type: ignore[arg-type]


@cache
def _fields(model: type[Model]) -> "dict[str, Field[Any, Any]]":
    return {field.attname: field for field in model._meta.concrete_fields}


@cache
def _columns(model: type[Model]) -> str:
    return ", ".join(f'"{name}"' for name in _fields(model))


@cache
def _converters(model: type[Model]) -> Sequence[tuple[int, Any, Callable[..., Any]]]:
    database = connections[DEFAULT_DB_ALIAS]
    columns = [field.get_col(model._meta.db_table) for field in _fields(model).values()]
    return [
        (place, column, convert)
        for place, column in enumerate(columns)
        for convert in (*database.ops.get_db_converters(column), *column.get_db_converters(database))
    ]
