import accounts.vault
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_cache"),
    ]

    operations = [
        migrations.AlterField(
            model_name="agent",
            name="acts_for",
            field=accounts.vault.EncryptedField(default=list),
        ),
        migrations.AlterField(
            model_name="link",
            name="invited",
            field=accounts.vault.EncryptedField(default=dict),
        ),
        migrations.AlterField(
            model_name="user",
            name="principal_ids",
            field=accounts.vault.EncryptedField(default=list),
        ),
    ]
