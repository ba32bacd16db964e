"""`secondkey` with its clock set, because a hold lasts ten years at most and a sample must last longer."""

import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

from django.utils import timezone

AGE = timedelta(days=365)


def set_clock(instance, sample):
    """From now on, the instance's commands find the sample in this folder to be a year old."""
    address = f"{(sample / 'data/secondkey.sqlite3').as_uri()}?immutable=1"
    with closing(sqlite3.connect(address, uri=True)) as database:
        [(made,)] = database.execute("SELECT max(at) FROM audit_event")
    ahead = datetime.fromisoformat(made).replace(tzinfo=UTC) + AGE - datetime.now(UTC)
    instance.command = [sys.executable, "-P", __file__, str(ahead.total_seconds())]


if __name__ == "__main__":
    shift = timedelta(seconds=float(sys.argv.pop(1)))
    timezone.now = lambda: datetime.now(UTC) + shift

    from secondkey.cli import main

    main(prog_name="secondkey")
