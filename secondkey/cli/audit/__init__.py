"""`secondkey audit`."""

import click

from secondkey.cli.audit.erasing import erase
from secondkey.cli.audit.proving import checkpoint, key, receipt, verify
from secondkey.cli.audit.searching import export, reindex, search


@click.group(commands=[search, export, reindex, key, checkpoint, receipt, verify, erase])
def audit() -> None:
    """Search, export and verify the audit log."""
