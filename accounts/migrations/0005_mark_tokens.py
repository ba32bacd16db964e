"""Every token of release 0.1 was issued on the command line, so its votes are marked as a new one's are."""

from typing import Any

from django.db import migrations


def mark_tokens(apps: Any, _: Any) -> None:
    interventions = apps.get_model("accounts", "Intervention").objects
    for token in apps.get_model("accounts", "UserToken").objects.filter(revoked_at=None):
        issued = interventions.create(
            user_id=token.user_id, what="token", actors=["cli"], former={}, at=token.created_at
        )
        token.under = [issued.id]
        token.save(update_fields=["under"])


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_interventions")]

    operations = [migrations.RunPython(mark_tokens, migrations.RunPython.noop)]
