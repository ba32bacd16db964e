from django.db import migrations


def index_again(apps, _editor):
    """The terms have changed. secondkey.operations.conversion makes each record afresh."""
    conversion = apps.get_model("secondkey", "Conversion")
    for tenant in apps.get_model("audit", "Head").objects.values_list("tenant", flat=True):
        conversion.objects.update_or_create(step=f"search {tenant}", defaults={"reached": 0})


class Migration(migrations.Migration):
    dependencies = [("secondkey", "0003_tombstones")]

    operations = [migrations.RunPython(index_again, migrations.RunPython.noop)]
