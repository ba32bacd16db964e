from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0006_last_use"),
        ("dispatch", "0009_oauth"),
    ]

    operations = [
        migrations.RemoveConstraint(
            model_name="call",
            name="call_status_is_known",
        ),
        migrations.AlterField(
            model_name="call",
            name="status",
            field=models.CharField(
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
                    ("unreported", "Unreported"),
                ],
                max_length=20,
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
                            "unreported",
                        ],
                    )
                ),
                name="call_status_is_known",
            ),
        ),
    ]
