from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0005_observed"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="callrecord",
            index=models.Index(
                condition=models.Q(("error_class", ""), _negated=True),
                fields=["tenant", "at"],
                name="call_records_erred",
            ),
        ),
        migrations.AddIndex(
            model_name="callrecord",
            index=models.Index(
                condition=models.Q(("holds", []), _negated=True),
                fields=["tenant", "at"],
                name="call_records_held",
            ),
        ),
        migrations.AddIndex(
            model_name="callrecord",
            index=models.Index(
                condition=models.Q(("shadow__isnull", False)),
                fields=["tenant", "at"],
                name="call_records_shadowed",
            ),
        ),
        migrations.AddIndex(
            model_name="callrecord",
            index=models.Index(
                condition=models.Q(("observed__isnull", False)),
                fields=["tenant", "at"],
                name="call_records_observed",
            ),
        ),
    ]
