import accounts.vault
from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [
        ("dispatch", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="call",
            name="error_code",
            field=accounts.vault.MatchableField(blank=True),
        ),
        migrations.AlterField(
            model_name="approval",
            name="untrusted",
            field=accounts.vault.EncryptedField(default=list),
        ),
        migrations.AlterField(
            model_name="call",
            name="provider_echo",
            field=accounts.vault.EncryptedField(default=dict),
        ),
        migrations.AlterField(
            model_name="call",
            name="provider_id",
            field=accounts.vault.EncryptedField(default=""),
        ),
        migrations.AlterField(
            model_name="call",
            name="tool",
            field=accounts.vault.MatchableField(),
        ),
        migrations.AlterField(
            model_name="call",
            name="traceparent",
            field=accounts.vault.MatchableField(),
        ),
        migrations.AlterField(
            model_name="freeze",
            name="reason",
            field=accounts.vault.EncryptedField(default=""),
        ),
        migrations.AlterField(
            model_name="meter",
            name="scope",
            field=accounts.vault.MatchableField(),
        ),
        migrations.AlterField(
            model_name="quarantine",
            name="diff",
            field=accounts.vault.EncryptedField(),
        ),
        migrations.AlterField(
            model_name="run",
            name="name",
            field=accounts.vault.MatchableField(),
        ),
        migrations.AlterField(
            model_name="run",
            name="principal_id",
            field=accounts.vault.MatchableField(blank=True),
        ),
        migrations.AlterField(
            model_name="turn",
            name="model",
            field=accounts.vault.EncryptedField(default=""),
        ),
        migrations.AlterField(
            model_name="turn",
            name="name",
            field=accounts.vault.MatchableField(),
        ),
        migrations.AlterField(
            model_name="turn",
            name="prompt_version",
            field=accounts.vault.EncryptedField(default=""),
        ),
    ]
