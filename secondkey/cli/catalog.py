"""`secondkey init` and `secondkey apply`."""

import shlex
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import click

from audit.errors import Refusal
from secondkey.cli.common import open_tenant, tenant_option

if TYPE_CHECKING:
    from dispatch.apply import Report

COLOURS = {"added": "green", "removed": "red", "changed": "yellow"}
MOST_LINES = 50
NEXT_STEPS = """Wrote {path}. Next:

  export SECONDKEY_KEY=$(secondkey agent add my-agent{tenant})
  secondkey serve --config {quoted}{tenant} &
  curl --retry 5 --retry-connrefused http://127.0.0.1:8000/api/v1/calls \\
    -H "Authorization: Bearer $SECONDKEY_KEY" \\
    -H "Content-Type: application/json" -d '{{"tool": "get_ticket", "arguments": {{"number": 1}}}}'"""


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@tenant_option
def init(folder: Path, tenant: str) -> None:
    """Write a commented starter secondkey.yaml."""
    path = folder / "secondkey.yaml"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(files("dispatch.config").joinpath("starter.yaml").read_bytes())
    except FileExistsError:
        raise Refusal(f"{path} already exists, and was left as it is.") from None
    option = "" if tenant == "default" else f" --tenant {shlex.quote(tenant)}"
    click.echo(NEXT_STEPS.format(path=path, quoted=shlex.quote(str(path)), tenant=option))


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Check it and show what would change, but store nothing.")
@tenant_option
def apply(file: Path, dry_run: bool, tenant: str) -> None:
    """Check a configuration and put it in force."""
    open_tenant(tenant)
    from dispatch.apply import apply_file

    show_report(apply_file(tenant, file, actor="cli", dry_run=dry_run), dry_run=dry_run)


def show_report(report: "Report", *, dry_run: bool = False) -> None:
    for change in report.changes:
        click.secho(printable(str(change)), fg=COLOURS[change.action])
        for line in _first(change.details, "lines"):
            click.echo(f"    {printable(line)}")
    for warning in _first(report.warnings, "warnings") if not dry_run else report.warnings:
        click.echo(click.style("warning: ", fg="yellow") + printable(warning), err=True)
    for cost in report.prompt_costs:
        name = f"Toolset {printable(cost.toolset)}" if cost.toolset else "Whole catalog"
        click.echo(f"{name}: {cost.tools} tool{'s' * (cost.tools != 1)}, about {cost.tokens:,} prompt tokens")
    version = f"catalog {report.number} ({report.hash[:12]})"
    if not report.changed:
        click.echo(f"No changes: {version} stays in force.")
    else:
        click.echo(
            f"Dry run: this would become {version}. Nothing was stored." if dry_run else f"Applied {version}."
        )


def _first(lines: "list[str] | tuple[str, ...]", noun: str) -> list[str]:
    rest = len(lines) - MOST_LINES
    return [*lines[:MOST_LINES], f"... and {rest:,} more {noun}"] if rest > 0 else list(lines)


def printable(text: str) -> str:
    """Imported descriptions are someone else's text, and must not steer the terminal."""
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in text)
