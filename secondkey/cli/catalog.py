"""`secondkey init` and `secondkey apply`."""

import re
import shlex
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import click

from secondkey.cli.common import tenant_option
from secondkey.instance import NoInstance, place
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal

if TYPE_CHECKING:
    from dispatch.configuring.apply import Report

COLOURS = {"added": "green", "removed": "red", "changed": "yellow"}
SCHEMA = "secondkey.schema.json"
MOST_LINES = 50
NEXT_STEPS = """Wrote {path}. Next:

  export SECONDKEY_KEY=$(secondkey agent add my-agent --role support{tenant})
  secondkey serve --config {quoted}{tenant} &
  curl --retry 5 --retry-connrefused http://127.0.0.1:8000/api/v1/calls \\
    -H "Authorization: Bearer $SECONDKEY_KEY" \\
    -H "Content-Type: application/json" -d '{{"tool": "get_ticket", "arguments": {{"number": 1}}}}'"""

CODING_STEPS = """Wrote {path}. Next:

  secondkey agent add my-laptop --role coding{tenant}    # prints its key
  secondkey serve --config {quoted}{tenant}

Then, where the agent runs, with claude, codex, cursor or gemini:

  SECONDKEY_KEY=... secondkey-hook install claude"""


@click.command()
@click.argument("folder", metavar="[DIR]", default=".", type=click.Path(file_okay=False, path_type=Path))
@click.option("--for", "purpose", type=click.Choice(["coding"]), help="Write a policy for coding agents.")
@tenant_option
def init(folder: Path, purpose: str | None, tenant: str) -> None:
    """Write a commented starter secondkey.yaml, and its JSON Schema for editors."""
    path = folder / "secondkey.yaml"
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with path.open("xb") as file:
            file.write(files("dispatch.configuring").joinpath(f"{purpose or 'starter'}.yaml").read_bytes())
    except FileExistsError:
        raise Refusal(f"{path} already exists, and was left as it is.") from None
    (folder / SCHEMA).write_bytes(files("dispatch.configuring").joinpath(SCHEMA).read_bytes())
    option = "" if tenant == "default" else f" --tenant {shlex.quote(tenant)}"
    click.echo(
        (CODING_STEPS if purpose else NEXT_STEPS).format(
            path=path, quoted=shlex.quote(str(path)), tenant=option
        )
    )


@click.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--dry-run", is_flag=True, help="Check it and show what would change, but store nothing.")
@click.option("--by", metavar="NAME", help="Who applies it, for the record.")
@click.option("--commit", metavar="HASH", help="The commit that the file is from, for the record.")
@tenant_option
def apply(file: Path, dry_run: bool, by: str | None, commit: str | None, tenant: str) -> None:
    """Check a configuration and put it in force."""
    if by is not None and not (by.strip() and by.isprintable() and len(by) <= 150):
        raise Refusal("--by takes a name of up to 150 characters, on one line.")
    if commit is not None and not re.fullmatch("[0-9a-fA-F]{7,64}", commit):
        raise Refusal("--commit takes a commit's hash, as `git rev-parse HEAD` prints it.")
    try:
        open_tenant(tenant, create=not dry_run)
    except NoInstance:
        if not dry_run:
            raise
        return _check_alone(file)
    from dispatch.configuring.apply import apply_file

    actor = f"cli:{by.strip()}" if by else "cli"
    report = apply_file(tenant, file, actor=actor, commit=(commit or "").lower(), dry_run=dry_run)
    return show_report(report, dry_run=dry_run)


def _check_alone(file: Path) -> None:
    """As a CI job does, which has no instance."""
    from dispatch.configuring.load import load
    from dispatch.configuring.observing import observing_problems, switched_off

    loaded, now = load(file), datetime.now(UTC)
    for warning in loaded.document.describe([*observing_problems(loaded.catalog, now), *loaded.warnings]):
        click.echo(printable(f"warning: {warning}"), err=True)
    _show_switched_off(switched_off(loaded.catalog, None, now))
    click.echo(f"{file} is valid. There is no instance in {place()} to compare it with. Nothing was stored.")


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
    _show_switched_off(report.switched_off)
    version = f"catalog {report.number} ({report.hash[:12]})"
    if not report.changed:
        click.echo(f"No changes: {version} stays in force.")
    else:
        click.echo(
            f"Dry run: this would become {version}. Nothing was stored." if dry_run else f"Applied {version}."
        )


def _show_switched_off(lines: list[str]) -> None:
    for index, line in enumerate(lines):
        click.secho("  " * bool(index) + printable(line), fg="yellow", bold=not index)


def _first(lines: "list[str] | tuple[str, ...]", noun: str) -> list[str]:
    rest = len(lines) - MOST_LINES
    return [*lines[:MOST_LINES], f"... and {rest:,} more {noun}"] if rest > 0 else list(lines)


def printable(text: str) -> str:
    """Imported descriptions are someone else's text, and must not steer the terminal."""
    return "".join(each if each.isprintable() or each == "\t" else ascii(each)[1:-1] for each in text)
