from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dispatch", "0003_repeats_and_deferrals"),
    ]

    operations = [
        migrations.CreateModel(
            name="ForgottenWrite",
            fields=[
                ("hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("call_id", models.CharField(max_length=40)),
                ("status", models.CharField(max_length=20)),
            ],
        ),
    ]
