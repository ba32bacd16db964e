import accounts.vault
import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("dispatch", "0002_encryption"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="claimant",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="call",
            name="deferral",
            field=accounts.vault.EncryptedField(null=True),
        ),
        migrations.AddField(
            model_name="call",
            name="message",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="idempotencykey",
            name="is_distinct",
            field=models.BooleanField(default=True),
        ),
        migrations.AddField(
            model_name="idempotencykey",
            name="joined",
            field=models.CharField(blank=True, max_length=10),
        ),
        migrations.AlterField(
            model_name="idempotencykey",
            name="call",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE,
                related_name="idempotency_keys",
                to="dispatch.call",
            ),
        ),
    ]
