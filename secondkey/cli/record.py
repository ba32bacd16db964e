"""`secondkey tools record`."""

import json
from pathlib import Path

import click

from secondkey.cli.common import tenant_option
from secondkey.startup import open_tenant
from secondkey_common.errors import Refusal


@click.command()
@click.argument("tool")
@click.option("--run", metavar="NAME", help="Only the calls of runs with this name.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    default="-",
    help="A file to create, in place of standard output.",
)
@tenant_option
def record(tool: str, run: str | None, output: Path, tenant: str) -> None:
    """Save an emulated tool's results as a recording, for its `mock` to answer from."""
    open_tenant(tenant)
    from dispatch.kinds.emulation.recordings import recorded_lines

    found = list(recorded_lines(tenant, tool, run=run))
    lines = [json.dumps(line) for line in found if line]
    if left_out := len(found) - len(lines):
        click.echo(f"Left out {left_out} with redacted arguments, or a cut or empty result.", err=True)
    if not lines:
        raise Refusal(f"There is no emulated result of {tool!r} to save{' in that run' if run else ''}.")
    try:
        with click.open_file(str(output), "w" if str(output) == "-" else "x") as file:
            file.write("\n".join(lines) + "\n")
    except OSError as error:
        raise Refusal(f"{output} cannot be created: {error.strerror}.") from None
    click.echo(f"Saved {len(lines)} result{'s' * (len(lines) != 1)}.", err=True)
