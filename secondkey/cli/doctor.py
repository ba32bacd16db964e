"""`secondkey doctor`."""

import sys

import click

from secondkey.cli.catalog import printable
from secondkey.cli.common import tenant_option
from secondkey.operations.doctor import Verdict, examine

COLOURS = {
    Verdict.OK: "green",
    Verdict.ABSENT: "bright_black",
    Verdict.WARNING: "yellow",
    Verdict.FAULT: "red",
}


@click.command()
@tenant_option
def doctor(tenant: str) -> None:
    """Try the settings, database, broker, and each sandbox and its limits. Run it where the worker runs."""
    faults = 0
    for title, findings in examine(tenant):
        click.secho(title, bold=True)
        for finding in findings:
            verdict = click.style(f"{finding.verdict:8}", fg=COLOURS[finding.verdict])
            click.echo(f"  {verdict}{finding.subject}: {printable(finding.detail)}")
            faults += finding.verdict == Verdict.FAULT
    if faults:
        click.echo(f"\n{faults} fault{'s' * (faults != 1)} to mend.", err=True)
        sys.exit(1)
    click.echo("\nNo faults.")
