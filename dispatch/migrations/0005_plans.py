import accounts.vault
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0005_mark_tokens"),
        ("dispatch", "0004_forgotten_writes"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="passed_over",
            field=models.CharField(blank=True, max_length=20),
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("title", accounts.vault.EncryptedField(default="")),
                ("independent", models.BooleanField(default=False)),
                ("call_ids", models.JSONField(default=list)),
                ("key_hash", models.CharField(max_length=64, null=True, unique=True)),
                ("request_hash", models.CharField(blank=True, max_length=64)),
                ("undelivered", models.BooleanField(default=False)),
                ("looking_at", models.CharField(blank=True, max_length=40)),
                ("gathered_at", models.DateTimeField(null=True)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="plans", to="dispatch.run"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
                (
                    "turn",
                    models.OneToOneField(
                        null=True, on_delete=django.db.models.deletion.PROTECT, to="dispatch.turn"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="approval",
            name="plan",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="approvals",
                to="dispatch.plan",
            ),
        ),
        migrations.AddField(
            model_name="call",
            name="plan",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="rows",
                to="dispatch.plan",
            ),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("plan__isnull", False)),
                fields=["plan", "state", "id"],
                name="approvals_by_plan",
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("plan__isnull", False)),
                fields=["plan", "status", "id"],
                name="calls_by_plan",
            ),
        ),
    ]
