from concurrent.futures import ThreadPoolExecutor

from django.apps import apps
from django.db import connection

from accounts.models import Tenant
from audit import rows
from secondkey.operations.backup import tables
from tests.support.cast import new_tenant


def test_every_table_is_copied_or_declared_derived_or_transient(db):
    # SQLite's text index keeps tables of its own.
    present = {name for name in connection.introspection.table_names() if not name.startswith("audit_text_")}
    copied = {model._meta.db_table for model in tables.copied(apps)}

    assert present == copied | set(tables.DERIVED) | set(tables.TRANSIENT)


def test_every_column_has_a_portable_form_and_refers_only_to_what_is_copied_before_it(db):
    earlier = set()
    for model in tables.copied(apps):
        earlier.add(model)
        assert {field.related_model for field in model._meta.fields if field.is_relation} <= earlier
        with rows.snapshot():
            found = tables.read(model)
            next(found, None)  # raises for a type of column that it does not know
            found.close()


def test_a_snapshot_neither_blocks_a_writer_nor_sees_its_work(tenant):
    def write():
        try:
            return new_tenant()
        finally:
            connection.close()

    with rows.snapshot(), ThreadPoolExecutor(1) as elsewhere:
        before = list(tables.read(Tenant))
        added = elsewhere.submit(write).result(60)
        assert list(tables.read(Tenant)) == before

    assert tenant in [name for name, *_ in before]
    assert Tenant.objects.filter(name=added).exists()
