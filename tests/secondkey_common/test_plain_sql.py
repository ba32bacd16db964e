"""Plain SQL skips the ORM's conversions, so each must read exactly what the other wrote."""

from datetime import UTC, datetime, timedelta, timezone

import pytest
from django.db import transaction

from dispatch.models import Run
from secondkey_common import plain_sql

MOMENTS = [
    datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC),
    datetime(2030, 1, 2, 3, 4, 5, 600, tzinfo=timezone(timedelta(hours=5, minutes=30))),
]


def values_of(run):
    return {field.attname: getattr(run, field.attname) for field in Run._meta.concrete_fields}


@pytest.mark.parametrize("moment", MOMENTS)
@pytest.mark.parametrize("store", [plain_sql.insert, Run.save])
def test_rows_are_the_same_whichever_wrote_and_read_them(cast, store, moment):
    run = Run(
        id=f"run_{cast.tenant}",
        tenant_id=cast.tenant,
        agent=cast.agent.row,
        name="café %s ?",
        is_bound=False,
        labels=["é", "%s"],
        limits={"calls": 2**40},
        task={"any": ["JSON", None]},
        deadline=moment,
    )
    with transaction.atomic():
        store(run)

    by_orm = Run.objects.get(id=run.id, deadline=moment, name=run.name)
    plainly = plain_sql.select_one(
        Run, "id = %s AND deadline = %s", *plain_sql.stored(Run, id=run.id, deadline=moment)
    )
    assert values_of(by_orm) == values_of(plainly) == values_of(run)
