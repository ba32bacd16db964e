from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("audit", "0003_encryption")]

    operations = [
        migrations.AddIndex(
            "callrecord", models.Index(fields=["tenant", "changed_at"], name="call_records_by_change")
        )
    ]
