"""What commands share. Import models inside a command, after `open_tenant`, so that --help needs no data."""

import os
import stat
import sys
from contextlib import suppress

import click

tenant_option = click.option("--tenant", default="default", metavar="NAME", help="The tenant to act in.")


def hide_stdout() -> None:
    """Before printing payloads. A shell makes the file after `>` readable by everyone."""
    with suppress(OSError):  # it may be another user's file, or no file at all
        if stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
            os.fchmod(sys.stdout.fileno(), 0o600)
