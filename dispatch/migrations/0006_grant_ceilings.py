import accounts.vault
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("dispatch", "0005_plans"),
    ]

    operations = [
        migrations.AddField(
            model_name="grant",
            name="ceiling",
            field=accounts.vault.EncryptedField(null=True),
        ),
    ]
