from django.db import migrations

from audit import guards
from audit.search import textindex


class Migration(migrations.Migration):
    dependencies = [("audit", "0001_initial")]

    operations = [migrations.RunPython(guards.install), migrations.RunPython(textindex.install)]
