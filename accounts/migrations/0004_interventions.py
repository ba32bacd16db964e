import accounts.vault
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_encryption"),
    ]

    operations = [
        migrations.AddField(
            model_name="tenant",
            name="requires_second_factor",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="user",
            name="aliases",
            field=accounts.vault.EncryptedField(null=True),
        ),
        migrations.AddField(
            model_name="usertoken",
            name="second_factor",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="usertoken",
            name="signed_in_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="usertoken",
            name="under",
            field=models.JSONField(default=list),
        ),
        migrations.CreateModel(
            name="Intervention",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "what",
                    models.CharField(
                        choices=[
                            ("link", "Link"),
                            ("password", "Password"),
                            ("factors", "Factors"),
                            ("token", "Token"),
                            ("email", "Email"),
                            ("principals", "Principals"),
                            ("sso", "Sso"),
                            ("invitation", "Invitation"),
                        ],
                        max_length=20,
                    ),
                ),
                ("actors", accounts.vault.EncryptedField()),
                ("former", accounts.vault.EncryptedField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("marks_until", models.DateTimeField(null=True)),
                ("awaits_sign_in", models.BooleanField(default=False)),
                ("is_news", models.BooleanField(default=False)),
                ("seen_at", models.DateTimeField(null=True)),
                ("mail_to", accounts.vault.EncryptedField(null=True)),
                ("mail_at", models.DateTimeField(db_index=True, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="interventions",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
    ]
