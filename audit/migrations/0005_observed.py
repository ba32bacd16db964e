import audit.models
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("audit", "0004_records_by_change"),
    ]

    operations = [
        migrations.AddField(
            model_name="callrecord",
            name="observed",
            field=audit.models.JSONText(null=True),
        ),
    ]
