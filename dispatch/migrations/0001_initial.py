import accounts.vault
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Worker",
            fields=[
                ("name", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("seen_at", models.DateTimeField()),
            ],
        ),
        migrations.CreateModel(
            name="Call",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("pending_approval", "Pending Approval"),
                            ("running", "Running"),
                            ("unknown", "Unknown"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("invalid", "Invalid"),
                            ("denied", "Denied"),
                            ("rejected", "Rejected"),
                            ("expired", "Expired"),
                            ("stale", "Stale"),
                            ("cancelled", "Cancelled"),
                        ],
                        max_length=20,
                    ),
                ),
                ("tool", models.CharField(max_length=200)),
                ("effect", models.CharField(blank=True, max_length=5)),
                ("arguments", accounts.vault.EncryptedField(null=True)),
                ("principal", accounts.vault.EncryptedField(null=True)),
                ("provider_id", models.CharField(blank=True, max_length=500)),
                ("provider_echo", models.JSONField(default=dict)),
                ("traceparent", models.CharField(max_length=55)),
                ("fingerprint", models.CharField(max_length=64)),
                ("edited", models.BooleanField(default=False)),
                ("inspection", accounts.vault.EncryptedField(null=True)),
                ("second_look", accounts.vault.EncryptedField(null=True)),
                ("resource_key", models.CharField(blank=True, max_length=64)),
                ("facts", accounts.vault.EncryptedField(null=True)),
                ("holds", models.JSONField(default=list)),
                ("round", models.PositiveSmallIntegerField(default=0)),
                ("changes", models.PositiveSmallIntegerField(default=0)),
                ("expires_at", models.DateTimeField(null=True)),
                ("after", models.JSONField(default=dict)),
                ("waiting_for", models.CharField(blank=True, max_length=80)),
                ("lease", models.CharField(blank=True, max_length=32)),
                ("due_at", models.DateTimeField(null=True)),
                ("attempts", models.PositiveSmallIntegerField(default=0)),
                ("error_class", models.CharField(blank=True, max_length=20)),
                ("error_code", models.CharField(blank=True, max_length=64)),
                ("result", accounts.vault.EncryptedField(null=True)),
                ("diagnostics", accounts.vault.EncryptedField(null=True)),
                ("undelivered", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.agent"
                    ),
                ),
                (
                    "key",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.agentkey"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Approval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("round", models.PositiveSmallIntegerField()),
                ("cause", models.CharField(max_length=10)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("open", "Open"),
                            ("approved", "Approved"),
                            ("editing", "Editing"),
                            ("used", "Used"),
                            ("closed", "Closed"),
                        ],
                        default="open",
                        max_length=10,
                    ),
                ),
                ("digest", models.CharField(max_length=64)),
                ("binding", models.CharField(max_length=10)),
                ("tool_version", models.CharField(max_length=64)),
                ("confinement", models.JSONField(null=True)),
                ("holds", models.JSONField()),
                ("escalated_to", models.JSONField(default=dict)),
                ("shown", accounts.vault.EncryptedField(null=True)),
                ("notice", accounts.vault.EncryptedField(null=True)),
                ("untrusted", models.JSONField(default=list)),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("decided_at", models.DateTimeField(null=True)),
                ("chase_at", models.DateTimeField(null=True)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
                (
                    "call",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="approvals",
                        to="dispatch.call",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="CatalogVersion",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                ("hash", models.CharField(max_length=64)),
                ("bundle", models.TextField()),
                ("applied_by", models.CharField(max_length=200)),
                ("applied_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "tenant",
                    models.ForeignKey(on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="catalog",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                to="dispatch.catalogversion",
            ),
        ),
        migrations.CreateModel(
            name="Claim",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(max_length=80)),
                ("slot", models.PositiveIntegerField()),
                (
                    "call",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="claims", to="dispatch.call"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Freeze",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "scope",
                    models.CharField(
                        choices=[("agent", "Agent"), ("tool", "Tool"), ("writes", "Writes")], max_length=10
                    ),
                ),
                ("target", models.CharField(blank=True, max_length=200)),
                ("reason", models.CharField(blank=True, max_length=500)),
                ("set_by", models.CharField(max_length=200)),
                ("set_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="IdempotencyKey",
            fields=[
                ("hash", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("request_hash", models.CharField(max_length=64)),
                (
                    "call",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="idempotency_key",
                        to="dispatch.call",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Meter",
            fields=[
                ("id", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("budget", models.CharField(max_length=200)),
                ("scope", models.CharField(max_length=200)),
                ("window", models.FloatField()),
                ("total", models.BigIntegerField(default=0)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Quarantine",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tool", models.CharField(max_length=200)),
                ("pin", models.CharField(max_length=64)),
                ("diff", models.TextField()),
                ("found_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Run",
            fields=[
                ("id", models.CharField(max_length=40, primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                ("principal_id", models.CharField(blank=True, max_length=200)),
                ("is_bound", models.BooleanField(default=True)),
                ("default_for", models.CharField(blank=True, max_length=64)),
                ("labels", models.JSONField(default=list)),
                ("recent", models.JSONField(default=list)),
                ("toolset", models.CharField(blank=True, max_length=200)),
                ("deadline", models.DateTimeField(null=True)),
                ("limits", models.JSONField(default=dict)),
                ("worker", models.CharField(blank=True, max_length=40)),
                ("task", accounts.vault.EncryptedField(null=True)),
                ("answer", accounts.vault.EncryptedField(null=True)),
                ("outcome", models.CharField(blank=True, max_length=20)),
                ("calls", models.BigIntegerField(default=0)),
                ("turns", models.BigIntegerField(default=0)),
                ("tokens", models.BigIntegerField(default=0)),
                ("cost", models.BigIntegerField(default=0)),
                ("seconds", models.BigIntegerField(default=0)),
                ("result_bytes", models.BigIntegerField(default=0)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("active_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("cancelled_at", models.DateTimeField(null=True)),
                (
                    "agent",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.agent"
                    ),
                ),
                (
                    "tenant",
                    models.ForeignKey(
                        db_index=False, on_delete=django.db.models.deletion.PROTECT, to="accounts.tenant"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Grant",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("tool", models.CharField(max_length=200)),
                ("tool_version", models.CharField(max_length=64)),
                ("rule", models.CharField(max_length=200)),
                ("given_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("expires_at", models.DateTimeField()),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="grants", to="dispatch.run"
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="run",
            field=models.ForeignKey(
                db_index=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="call_set",
                to="dispatch.run",
            ),
        ),
        migrations.CreateModel(
            name="Spend",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("amount", models.BigIntegerField()),
                ("measure", models.CharField(max_length=20)),
                ("settled_at", models.DateTimeField(null=True)),
                (
                    "call",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="spends",
                        to="dispatch.call",
                    ),
                ),
                (
                    "meter",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="spends",
                        to="dispatch.meter",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Turn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=200)),
                ("request_hash", models.CharField(max_length=64)),
                ("model", models.CharField(blank=True, max_length=200)),
                ("prompt_version", models.CharField(blank=True, max_length=200)),
                ("tokens", models.BigIntegerField(default=0)),
                ("cost", models.BigIntegerField(default=0)),
                ("stop_reason", models.CharField(blank=True, max_length=64)),
                ("call_ids", models.JSONField(default=list)),
                ("update_ids", models.JSONField(default=list)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "run",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="turn_set",
                        to="dispatch.run",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="call",
            name="turn",
            field=models.ForeignKey(
                db_index=False, null=True, on_delete=django.db.models.deletion.PROTECT, to="dispatch.turn"
            ),
        ),
        migrations.CreateModel(
            name="Vote",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("approve", models.BooleanField()),
                ("comment", accounts.vault.EncryptedField(null=True)),
                ("met", models.JSONField(default=list)),
                ("cast_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "approval",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="votes",
                        to="dispatch.approval",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(fields=["tenant", "state", "id"], name="approvals_by_state"),
        ),
        migrations.AddIndex(
            model_name="approval",
            index=models.Index(
                condition=models.Q(("chase_at__isnull", False)),
                fields=["chase_at"],
                name="approvals_to_chase",
            ),
        ),
        migrations.AddConstraint(
            model_name="approval",
            constraint=models.UniqueConstraint(fields=("call", "round"), name="one_approval_for_each_round"),
        ),
        migrations.AddConstraint(
            model_name="catalogversion",
            constraint=models.UniqueConstraint(
                fields=("tenant", "number"), name="one_catalog_for_each_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="claim",
            constraint=models.UniqueConstraint(fields=("key", "slot"), name="one_call_in_each_slot"),
        ),
        migrations.AddConstraint(
            model_name="freeze",
            constraint=models.UniqueConstraint(
                fields=("tenant", "scope", "target"), name="one_freeze_for_each"
            ),
        ),
        migrations.AddIndex(
            model_name="meter",
            index=models.Index(fields=["tenant", "budget"], name="meters_by_budget"),
        ),
        migrations.AddConstraint(
            model_name="quarantine",
            constraint=models.UniqueConstraint(
                fields=("tenant", "tool", "pin"), name="one_quarantine_for_each_pin"
            ),
        ),
        migrations.AddIndex(
            model_name="run",
            index=models.Index(fields=["tenant", "id"], name="runs_by_tenant"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(fields=("agent", "name"), name="one_run_for_each_name"),
        ),
        migrations.AddConstraint(
            model_name="run",
            constraint=models.UniqueConstraint(
                condition=models.Q(("default_for", ""), _negated=True),
                fields=("agent", "default_for"),
                name="one_default_run",
            ),
        ),
        migrations.AddIndex(
            model_name="spend",
            index=models.Index(fields=["meter", "settled_at"], name="spends_by_meter"),
        ),
        migrations.AddConstraint(
            model_name="turn",
            constraint=models.UniqueConstraint(fields=("run", "name"), name="one_turn_for_each_name"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["tenant", "id"], name="calls_by_tenant"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["run", "fingerprint"], name="calls_by_run"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["tenant", "status", "id"], name="calls_by_status"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(fields=["resource_key", "id"], name="calls_by_resource"),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("due_at__isnull", False)), fields=["due_at"], name="calls_due"
            ),
        ),
        migrations.AddIndex(
            model_name="call",
            index=models.Index(
                condition=models.Q(("waiting_for__gt", "")), fields=["waiting_for", "id"], name="calls_parked"
            ),
        ),
        migrations.AddConstraint(
            model_name="call",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    (
                        "status__in",
                        [
                            "queued",
                            "pending_approval",
                            "running",
                            "unknown",
                            "succeeded",
                            "failed",
                            "invalid",
                            "denied",
                            "rejected",
                            "expired",
                            "stale",
                            "cancelled",
                        ],
                    )
                ),
                name="call_status_is_known",
            ),
        ),
        migrations.AddConstraint(
            model_name="vote",
            constraint=models.UniqueConstraint(
                fields=("approval", "user"), name="one_vote_for_each_reviewer"
            ),
        ),
    ]
