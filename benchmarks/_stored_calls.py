"""Fills the instance that the environment names with copies of its newest call. Takes how many."""

import sys

from django.db import connection, transaction

from secondkey.startup import open_data

NUMBERS = "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"


def copy(model, condition, count, **changed):
    columns = [
        field.column for field in model._meta.concrete_fields if field.column != "id" or "id" in changed
    ]
    names = ", ".join(f'"{column}"' for column in columns)
    values = ", ".join(changed.get(column, f'original."{column}"') for column in columns)
    table = model._meta.db_table
    with connection.cursor() as cursor:
        cursor.execute(
            f"{NUMBERS.format(count=count)} INSERT INTO {table} ({names}) SELECT {values}"
            f" FROM numbers CROSS JOIN (SELECT * FROM {table} WHERE {condition}) AS original"
        )


if __name__ == "__main__":
    open_data(create=True)
    from audit.models import Event
    from dispatch.models import Call, Spend

    count, newest, new_id = int(sys.argv[1]), Call.objects.latest("id").id, "'call_0' || (10000000 + n)"
    with transaction.atomic():
        copy(Call, f"id = '{newest}'", count, id=new_id, fingerprint="CAST(CAST(n AS BIGINT) * 7919 AS TEXT)")
        copy(Spend, f"call_id = '{newest}'", count, call_id=new_id)
        # Marked as sealed, in a tenant of their own: they deepen the indexes, and the sealer passes them by.
        copy(Event, f"call_id = '{newest}'", count, call_id=new_id, tenant="'past'", position="n")
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
