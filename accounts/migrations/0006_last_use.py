from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("accounts", "0005_mark_tokens")]

    operations = [migrations.AddField("agentkey", "last_used_at", models.DateTimeField(null=True))]
