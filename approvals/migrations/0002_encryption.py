import accounts.vault
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("approvals", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="delivery",
            name="error",
            field=accounts.vault.EncryptedField(default=""),
        ),
    ]
