"""Plain SQL for the few statements that every call makes, where the ORM would cost more than the database.

Table and column names come from the models, conditions from the source, and all else goes as parameters.
"""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import product
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import (
    BooleanField,
    CharField,
    DateTimeField,
    Field,
    ForeignKey,
    IntegerField,
    JSONField,
    Model,
)
from django.db.models.base import ModelState

M = TypeVar("M", bound=Model)
Convert = Callable[[Any], Any]

# Fields that hand their value to the driver untouched.
_AS_IS = (CharField, BooleanField, IntegerField, ForeignKey)


def query(sql: str, *values: Any) -> list[tuple[Any, ...]]:
    return _run(sql, values)[0]


def execute(sql: str, *values: Any) -> int:
    """How many rows it changed."""
    return _run(sql, values)[1]


def select(model: type[M], condition: str, *values: Any, lock: bool = False) -> list[M]:
    """With `lock`, the rows stay locked until the transaction ends."""
    sql = f"SELECT {columns(model)} FROM {model._meta.db_table} WHERE {condition}"
    return [built(model, row) for row in query(sql + for_update() if lock else sql, *values)]


def select_one(model: type[M], condition: str, *values: Any, lock: bool = False) -> M | None:
    return next(iter(select(model, condition, *values, lock=lock)), None)


def select_without(model: type[M], deferred: Sequence[str], ids: Collection[Any]) -> list[M]:
    """As `defer(...).filter(id__in=ids)`."""
    names = ", ".join("NULL" if name in deferred else f'"{name}"' for name in _fields(model))
    sql = f"SELECT {names} FROM {model._meta.db_table} WHERE id IN ({', '.join(['%s'] * len(ids))})"
    found = [built(model, row) for row in query(sql, *ids)] if ids else []
    for each, name in product(found, deferred):
        del each.__dict__[name]
    return found


def for_update() -> str:
    """The end of a SELECT that locks its rows. SQLite's transactions lock the whole database."""
    return "" if _is_sqlite() else " FOR NO KEY UPDATE"


def insert(row: Model) -> None:
    """A key that the database makes is not read back."""
    model, values = type(row), row.__dict__
    given = {name: values[name] for name in _fields(model) if values[name] is not None}
    execute(_insert(model, tuple(given)), *stored(model, **given))
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


def update(model: type[Model], where: dict[str, Any], **fields: Any) -> int:
    sql = _update(model, tuple(fields), tuple(where))
    return execute(sql, *stored(model, **fields), *stored(model, **where))


def stored(model: type[Model], /, **values: Any) -> list[Any]:
    """Fields' values as the database takes them. A name that is not the model's raises KeyError."""
    writers = _writers(model)
    return [
        value if (write := writers[name]) is None or value is None else write(value)
        for name, value in values.items()
    ]


@cache
def columns(model: type[Model]) -> str:
    return ", ".join(f'{model._meta.db_table}."{name}"' for name in _fields(model))


def built(model: type[M], row: Iterable[Any]) -> M:
    """From the values of its `columns`. It takes no more than those, so an iterator can serve several."""
    instance, values = model.__new__(model), dict(zip(_fields(model), row, strict=False))
    for name, read in _readers(model):
        if values[name] is not None:
            values[name] = read(values[name])
    instance.__dict__, instance._state = values, ModelState()
    instance._state.adding, instance._state.db = False, DEFAULT_DB_ALIAS
    return instance


def _run(sql: str, values: Sequence[Any]) -> tuple[list[tuple[Any, ...]], int]:
    database = connections[DEFAULT_DB_ALIAS]
    database.validate_no_broken_transaction()
    if database.connection is None:
        database.ensure_connection()
    with database.wrap_database_errors:
        if _is_sqlite():
            cursor = database.connection.execute(sql.replace("%s", "?"), values)
            return cursor.fetchall(), cursor.rowcount
        cursor = database.connection.cursor_for(sql).execute(sql, values)
        return [] if cursor.rownumber is None else cursor.fetchall(), cursor.rowcount


@cache
def _is_sqlite() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "sqlite"


@lru_cache(maxsize=256)
def _insert(model: type[Model], names: tuple[str, ...]) -> str:
    quoted, marks = ", ".join(f'"{name}"' for name in names), ", ".join(["%s"] * len(names))
    return f"INSERT INTO {model._meta.db_table} ({quoted}) VALUES ({marks})"


@lru_cache(maxsize=256)
def _update(model: type[Model], names: tuple[str, ...], where: tuple[str, ...]) -> str:
    changes, condition = ([f'"{name}" = %s' for name in each] for each in (names, where))
    return f"UPDATE {model._meta.db_table} SET {', '.join(changes)} WHERE {' AND '.join(condition)}"


@cache
def _fields(model: type[Model]) -> "dict[str, Field[Any, Any]]":
    return {field.attname: field for field in model._meta.concrete_fields}


@cache
def _writers(model: type[Model]) -> dict[str, Convert | None]:
    def writer(field: "Field[Any, Any]") -> Convert | None:
        if isinstance(field, DateTimeField):
            return _as_sqlite_time if _is_sqlite() else None
        if isinstance(field, JSONField):
            return json.dumps
        return None if isinstance(field, _AS_IS) else field.get_prep_value

    return {name: writer(field) for name, field in _fields(model).items()}


@cache
def _readers(model: type[Model]) -> Sequence[tuple[str, Convert]]:
    def reader(field: "Field[Any, Any]") -> Convert | None:
        if isinstance(field, DateTimeField):
            return _in_utc if _is_sqlite() else None
        if isinstance(field, JSONField):
            return json.loads
        return getattr(field, "from_db_value", None)

    return [(name, read) for name, field in _fields(model).items() if (read := reader(field))]


def _as_sqlite_time(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(" ").removesuffix("+00:00")


def _in_utc(moment: datetime) -> datetime:
    return moment.replace(tzinfo=UTC)
