import accounts.vault
import dispatch.models
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_last_use"),
        ("dispatch", "0008_observed"),
    ]

    operations = [
        migrations.AddField(
            model_name="call",
            name="accounts",
            field=accounts.vault.EncryptedField(null=True),
        ),
        migrations.AddField(
            model_name="catalogversion",
            name="commit",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.CreateModel(
            name="ConnectLink",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("credential", models.CharField(max_length=64)),
                ("principal_id", accounts.vault.MatchableField(blank=True)),
                ("asked", accounts.vault.EncryptedField()),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("new", "New"),
                            ("confirming", "Confirming"),
                            ("authorizing", "Authorizing"),
                            ("spent", "Spent"),
                        ],
                        default="new",
                        max_length=12,
                    ),
                ),
                ("awaits", models.CharField(blank=True, db_index=True, max_length=64)),
                ("flow", accounts.vault.EncryptedField(null=True)),
                ("expires_at", models.DateTimeField()),
                (
                    "tenant",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ClientRegistration",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("credential", models.CharField(max_length=64)),
                ("client", accounts.vault.EncryptedField()),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("tenant", "credential"), name="one_client_for_each_credential"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Connection",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=dispatch.models.new_connection_id,
                        max_length=40,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("credential", models.CharField(max_length=64)),
                ("principal_id", accounts.vault.MatchableField(blank=True)),
                ("terms", models.CharField(max_length=64)),
                ("account", accounts.vault.EncryptedField(null=True)),
                ("client", accounts.vault.EncryptedField(null=True)),
                ("tokens", accounts.vault.EncryptedField(null=True)),
                ("renew_at", models.DateTimeField(null=True)),
                ("renewals", models.PositiveIntegerField(default=0)),
                ("leased_until", models.DateTimeField(null=True)),
                ("failed_at", models.DateTimeField(null=True)),
                ("failure", accounts.vault.EncryptedField(null=True)),
                ("broken", models.CharField(blank=True, max_length=40)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(
                        fields=("tenant", "credential", "principal_id"),
                        name="one_connection_for_each_principal",
                    )
                ],
            },
        ),
    ]
