"""Which tables a backup holds, and their rows in a form that either database takes.

Every model is copied unless it is named here. Values go as they are stored, so encrypted ones stay so.
"""

from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from django.apps.registry import Apps
from django.core.management.color import no_style
from django.db import DatabaseError, connection, models

from audit import rows
from secondkey_common.errors import Refusal

Model = type[models.Model]

DERIVED = {
    "audit_callrecord": "made again from the events",
    "audit_eventrecord": "made again from the events",
    "audit_text": "made again from the events",
    "auth_permission": "made by migrations",
    "django_content_type": "made by migrations",
    "django_migrations": "named in the backup's first record",
}
TRANSIENT = {
    "accounts_cache": "sign-in rate limits",
    "accounts_link": "a one-time link may have been used since",
    "auth_group": "unused: a user's groups are in its row",
    "auth_group_permissions": "unused",
    "dispatch_claim": "no write is still under way after a restore",
    "dispatch_worker": "signs of life",
    "django_session": "a session may have been ended since",
    "secondkey_keyholder": "signs of life",
}
ROWS_AT_ONCE = 200
CHARACTERS_AT_ONCE = 4_000_000

_TEXT = ("CharField", "SlugField", "TextField", "JSONField")  # either driver gives JSON as its text
_NUMBERS = ("AutoField", "BigAutoField", "FloatField")


def copied(registry: Apps) -> list[Model]:
    """Each after those that it refers to."""
    left_out, ordered, seen = DERIVED | TRANSIENT, list[Model](), set[Model]()

    def add(model: Model) -> None:
        if model not in seen and model._meta.db_table not in left_out and not model._meta.proxy:
            seen.add(model)
            for field in _fields(model):
                if isinstance(field.related_model, type):
                    add(field.related_model)
            ordered.append(model)

    for model in sorted(registry.get_models(include_auto_created=True), key=lambda m: m._meta.db_table):
        add(model)
    return ordered


def columns(model: Model) -> list[str]:
    return [str(field.column) for field in _fields(model)]


def read(model: Model) -> Iterator[list[Any]]:
    quote, table = connection.ops.quote_name, model._meta.db_table
    changes = [(place, change) for place, field in enumerate(_fields(model)) if (change := _portable(field))]
    listed = ", ".join(map(quote, columns(model)))
    with connection.chunked_cursor() as cursor:
        cursor.execute(f"SELECT {listed} FROM {quote(table)} ORDER BY {quote(str(model._meta.pk.column))}")
        while batch := cursor.fetchmany(ROWS_AT_ONCE):
            yield from (_changed(list(row), changes) for row in batch)


def load(model: Model, names: list[str], found: Iterable[list[Any]]) -> int:
    table, kinds = model._meta.db_table, {field.column: _kind(field) for field in _fields(model)}
    if sorted(names) != sorted(columns(model)):
        raise Refusal(f"The backup's columns of {table} are not those that its migrations make.")
    changes = [(place, _stored_time) for place, name in enumerate(names) if kinds[name] == "DateTimeField"]
    count = 0
    for batch in _batches(_changed(row, changes) for row in found):
        try:
            rows.insert(connection.ops.quote_name(table), names, batch)
        except DatabaseError as error:
            # The first line only: PostgreSQL goes on to quote the row.
            raise Refusal(f"The database did not take {table}: {str(error).splitlines()[0]}") from error
        count += len(batch)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), [model]):
            cursor.execute(statement)
    return count


def _fields(model: Model) -> list["models.Field[Any, Any]"]:
    return [field for field in model._meta.local_fields if field.concrete]


def _kind(field: "models.Field[Any, Any]") -> str:
    return _kind(field.target_field) if isinstance(field, models.ForeignKey) else field.get_internal_type()


def _portable(field: "models.Field[Any, Any]") -> Callable[[Any], Any] | None:
    kind = _kind(field)
    if kind in _TEXT or kind in _NUMBERS or kind.endswith("IntegerField"):
        return None
    if kind == "BooleanField":
        return bool
    if kind == "DateTimeField":
        return lambda moment: (
            moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        ).isoformat()
    raise NotImplementedError(f"Backups have no form for {field}, which is a {kind}.")


def _stored_time(text: str) -> Any:
    return connection.ops.adapt_datetimefield_value(datetime.fromisoformat(text))


def _changed(row: list[Any], changes: Iterable[tuple[int, Callable[[Any], Any]]]) -> list[Any]:
    for place, change in changes:
        if row[place] is not None:
            row[place] = change(row[place])
    return row


def _batches(found: Iterable[list[Any]]) -> Iterator[list[list[Any]]]:
    batch, size = [], 0
    for row in found:
        batch.append(row)
        size += 200 + sum(len(value) for value in row if isinstance(value, str))
        if size >= CHARACTERS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
