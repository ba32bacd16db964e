from django.db import migrations, models


def list_steps(apps, _editor):
    """secondkey.conversion takes them. A new database has no tenant yet, and needs none."""
    tenants = {*apps.get_model("accounts", "Tenant").objects.values_list("name", flat=True)}
    tenants |= {*apps.get_model("audit", "Head").objects.values_list("tenant", flat=True)}
    if tenants:
        conversion = apps.get_model("secondkey", "Conversion")
        steps = ["columns", "events", *(f"search {tenant}" for tenant in sorted(tenants)), "files"]
        conversion.objects.bulk_create(conversion(step=step) for step in steps)


class Migration(migrations.Migration):
    dependencies = [
        ("secondkey", "0001_initial"),
        ("accounts", "0003_encryption"),
        ("approvals", "0002_encryption"),
        ("audit", "0003_encryption"),
        ("dispatch", "0002_encryption"),
    ]

    operations = [
        migrations.CreateModel(
            name="Conversion",
            fields=[
                ("step", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("reached", models.BigIntegerField(default=0)),
            ],
        ),
        migrations.RunPython(list_steps),
    ]
