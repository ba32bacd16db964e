import audit.models
from django.db import migrations, models

from audit.search import textindex

ENCRYPTED = [
    *("principal", "run", "turn", "model", "prompt_version", "trace_id", "arguments"),
    *("resource_id", "resource_version", "resource", "summary", "error_code", "error_message"),
]


def forget_records(apps, editor):
    """They are made again from the events, once those are encrypted. See secondkey.conversion."""
    for table in ("audit_callrecord", "audit_eventrecord"):
        editor.execute(f"{'DELETE FROM' if editor.connection.vendor == 'sqlite' else 'TRUNCATE'} {table}")


class Migration(migrations.Migration):
    dependencies = [("audit", "0002_guards_and_text_index")]

    operations = [
        migrations.CreateModel(
            name="DataKey",
            fields=[
                ("id", models.CharField(max_length=8, primary_key=True, serialize=False)),
                ("purpose", models.CharField(max_length=40, unique=True)),
                ("wrapped", models.CharField(max_length=80)),
                ("wrapped_by", models.CharField(max_length=16)),
            ],
        ),
        # The column stays as it is. SQLite would copy the table, and lose its triggers.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterField("event", "payload", audit.models.PayloadField(blank=True))
            ]
        ),
        migrations.RunPython(forget_records),
        migrations.RunPython(textindex.empty),
        *(migrations.RemoveField("callrecord", name) for name in ENCRYPTED),
        *(
            migrations.AddField("callrecord", name, models.TextField(default=""), preserve_default=False)
            for name in ("brief", "contents")
        ),
    ]
