from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dispatch", "0007_ledger"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="observed",
            field=models.CharField(blank=True, default="", max_length=5),
        ),
    ]
