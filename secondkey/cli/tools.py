"""`secondkey tools`. A new source of tools is one more command of `import_tools`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from audit.errors import Refusal
from secondkey.cli.catalog import printable
from secondkey.cli.common import tenant_option
from secondkey.cli.import_mcp import import_mcp
from secondkey.startup import set_up_django

if TYPE_CHECKING:
    from dispatch.importers.openapi import Imported


@click.group()
def tools() -> None:
    """Bring in tools that you already have."""


@tools.group("import")
def import_tools() -> None:
    """Write definitions for you to review. Nothing is in force until you apply them."""


import_tools.add_command(import_mcp)


@import_tools.command()
@click.argument("file", type=click.Path(path_type=Path))
@click.option("--list", "only_list", is_flag=True, help="Only list the operations.")
@click.option(
    "--operation", "operations", multiple=True, metavar="GLOB", help='By name, or as "POST /orders/*".'
)
@click.option("--tag", "tags", multiple=True, metavar="TAG", help="Take the operations with this tag.")
@click.option("--base-url", metavar="URL", help="Where the service is, in place of the description's server.")
@click.option("--credential", metavar="NAME", help="The credential that the tools use.")
@click.option("--prefix", default="", metavar="TEXT", help="Put this before each tool's name.")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A configuration to create or add to, in place of standard output.",
)
@tenant_option
def openapi(file: Path, only_list: bool, output: Path | None, tenant: str, **options: Any) -> None:
    """Turn operations of an OpenAPI 3 description into http tools."""
    set_up_django()
    from dispatch.importers.openapi import Choices, Description, import_openapi

    description, choices = Description(file), Choices(**options)
    if only_list:
        for name, operation in description.chosen(choices).items():
            click.echo(printable(f"{name:40} {operation.label}"))
        return
    imported = import_openapi(description, choices)
    for line in imported.notes:
        _say(f"note: {line}")
    for line in imported.skipped:
        _say(f"not converted: {line}")
    if not imported.tools:
        raise Refusal("No operation could be converted.")
    _write(imported, output)
    option = "" if tenant == "default" else f" --tenant {tenant}"
    _say(f"Review the tools, then run: secondkey apply {output or 'FILE'}{option}")


def _write(imported: "Imported", output: Path | None) -> None:
    from dispatch.importers.writing import add_entries, as_yaml, create

    sections = {"credentials": imported.credentials, "tools": imported.tools}
    sections = {key: entries for key, entries in sections.items() if entries}
    count = len(imported.tools)
    if output and output.exists():
        kept = add_entries(output, sections)
        for key, names in kept.items():
            for name in names:
                _say(f"kept as it is: {key}.{name}")
        count -= len(kept["tools"])
        _say(f"Added {count} of {len(imported.tools)} tools to {output}. Its rules decide who may call them.")
        return
    rule = {"name": "imported-tools", "tools": list(imported.tools), "then": "allow"}
    config = {"version": 1, **sections, "rules": [rule]}
    if output:
        create(output, config)
    else:
        click.echo(as_yaml(config), nl=False)
    _say(f"Wrote {count} tool{'s' * (count != 1)}. Any agent may call them; every write waits for approval.")


def _say(text: str) -> None:
    click.echo(printable(text), err=True)
