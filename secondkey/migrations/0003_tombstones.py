from django.db import migrations, models

import accounts.vault


class Migration(migrations.Migration):
    dependencies = [("secondkey", "0002_encryption")]

    operations = [
        migrations.CreateModel(
            name="Tombstone",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("kind", models.CharField(max_length=20)),
                ("subject", models.TextField(blank=True)),
                ("value", accounts.vault.EncryptedField(null=True)),
                ("at", models.DateTimeField(null=True)),
            ],
        ),
    ]
