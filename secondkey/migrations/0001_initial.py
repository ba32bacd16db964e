from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="KeyHolder",
            fields=[
                ("name", models.CharField(max_length=200, primary_key=True, serialize=False)),
                ("fingerprints", models.JSONField()),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="KeyMark",
            fields=[
                ("fingerprint", models.CharField(max_length=16, primary_key=True, serialize=False)),
                ("purpose", models.CharField(max_length=20)),
            ],
        ),
    ]
