"""Run in an instance: `python -m tests.released.as_stored COMMAND`. See test_conversion.py."""

import json
import os
import signal
import sys
from pathlib import Path

from secondkey.startup import open_data, set_up_django

RELEASE = Path(__file__).parent / "0.1"
# In every text column that 0.1 kept plain. It looks like what both ciphers make, and is neither.
PLANTED = "0123abcd:" + "cGxhbnRlZCBwbGFpbg" * 4
NAME = "cGxhbnRlZCBwbGFpbg" * 2


def fill():
    """Make the database as 0.1 left it, from its backup, and add a row to the tables that it left empty."""
    set_up_django()
    from django.db import connection
    from django.db.migrations.loader import MigrationLoader

    from secondkey import instance, keyfile
    from secondkey.operations.backup import archive, restoring
    from secondkey.operations.keys import holding, matching

    instance.make_folder()
    with (RELEASE / "backup.skb").open("rb") as file:
        backup = restoring.Backup(archive.Archive(file).records("throwaway"))
        keyfile.write(matching.key_file(), backup.keys, replace=True)
        holding.use(backup.keys)
        restoring._fill(backup)
    model = MigrationLoader(connection).project_state(backup.migrations).apps.get_model
    mine = {"tenant_id": "default"}
    agent = model("accounts.Agent").objects.create(name="other", acts_for=[PLANTED], **mine)
    run = model("dispatch.Run").objects.create(
        id="run_0", agent=agent, name=NAME, principal_id=PLANTED, **mine
    )
    model("dispatch.Turn").objects.create(run=run, name=NAME, model=PLANTED, prompt_version=PLANTED)
    model("dispatch.Freeze").objects.create(scope="agent", target="other", reason=PLANTED, **mine)
    model("dispatch.Quarantine").objects.create(tool="look", diff=PLANTED, **mine)
    model("dispatch.Meter").objects.create(id="0", scope=PLANTED, window=0, **mine)
    model("approvals.Delivery").objects.create(id="0", error=PLANTED, due_at=None, **mine)
    model("accounts.Link").objects.create(invited={"name": PLANTED}, **mine)
    model("accounts.User").objects.update(principal_ids=[PLANTED])
    model("dispatch.Call").objects.update(provider_id=PLANTED, provider_echo={"caller": PLANTED})
    model("dispatch.Call").objects.filter(status="succeeded").update(error_code=NAME)
    model("dispatch.Approval").objects.update(untrusted=[{"path": PLANTED, "call": "", "tool": ""}])


def killed(step):
    """Start, and die in the third transaction of this step of the conversion, just before it commits."""
    set_up_django()
    from django.db import connection

    from secondkey.operations import conversion

    (label, run), commit, commits = conversion.STEPS[step], connection.commit, iter(range(2))

    def dying_commit():
        if next(commits, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        commit()

    def dying(*arguments):
        connection.commit = dying_commit
        run(*arguments)

    conversion.BATCH, conversion.STEPS[step] = 3, (label, dying)
    open_data(create=True)


def planted():
    """Print which columns read as they were planted."""
    open_data(create=True)
    from django.apps import apps

    from secondkey.operations.conversion import COLUMNS

    values = {"text": PLANTED, "name": NAME, "list": [PLANTED]}.values()
    found = [
        f"{name}.{column}"
        for name, columns in COLUMNS.items()
        for column in columns
        for value in apps.get_model(name).objects.values_list(column, flat=True)
        if value in values or (not isinstance(value, str) and PLANTED in json.dumps(value))
    ]
    print(*sorted(set(found)))


if __name__ == "__main__":
    {"fill": fill, "killed": killed, "planted": planted}[sys.argv[1]](*sys.argv[2:])
